// One app: its topology, its rate and lag, and its tasks.

import { chart } from "../charts.js";
import { el } from "../dom.js";
import { ago, bytes, count, plural, rate, sum } from "../format.js";
import { graph } from "../graph.js";
import { inputs, lag, live, sizeOf, tablesOf } from "../live.js";
import { badge, card, empty, facts, grid, heading, link, note, problem, restores, tabs, tag } from "../widgets.js";

/** @type {(name: string) => View} the first app, if no name is given */
export function app(name) {
  return {
    render(query) {
      const { apps, tables } = live.status;
      const app = name ? apps.find((app) => app.name === name) : apps[0];
      const others = tabs("apps", apps.map((app) => app.name), app?.name ?? "");
      if (!app) return [heading(name || "Topology", others), empty(name ? "No app of this name runs in this process." : "No app runs in this process.")];
      const step = app.topology.nodes.find((step) => `${step.id}` === query.get("step"));
      return [
        heading(app.name, badge(app.state), others),
        problem(app.failure),
        restores(tables.filter((table) => table.app === app.name)),
        el("div.split", {},
          card("Topology", note("Choose a step to see more"), graph(app, step)),
          el("div.side", {},
            step && stepCard(app, step),
            chart("Records processed", live.history.points(`processed ${app.name}`), rate),
            chart("Lag, in offsets", live.history.points(`lag ${app.name}`), count),
            totalsCard(app))),
        card("Tasks", note("In this process"), app.tasks.length ? taskGrid(app.tasks) : empty("None is assigned here.")),
      ];
    },
  };
}

/** @type {(app: App, step: Step) => Element} */
function stepCard(app, step) {
  const part = app.topology.parts.find((part) => part.id === step.part);
  const read = step.reads && inputs(app, step).length > 0;
  return card("Step", tag(step.kind), facts([
    ["Name", step.name],
    ["Added at", step.site && el("code", {}, step.site)],
    ["Part", part ? `${part.id}, with ${plural(part.partitions, "partition")}` : "global"],
    ["Reads", step.reads && link("topics", step.reads)],
    ["Rate", read && rate(live.history.last(`read ${app.name} ${step.id}`))],
    ["Lag", read && count(lag(app, step))],
    ["Writes", step.writes && link("topics", step.writes)],
    ...tablesOf(app, step).map(/** @type {(table: TableStatus) => [string, Child]} */ (table) => {
      const size = sizeOf(table);
      return ["Keeps", [link("tables", table.topic, table.name), size && el("div.note", {}, `${plural(size.rows, "row")}, ${bytes(size.bytes)}`)]];
    }),
  ]));
}

/** @type {(app: App) => Element} */
function totalsCard({ counters, rebalances, dead_letters }) {
  return card("Since it started", null, facts([
    ["Processed", count(counters.processed)],
    ["Written", count(counters.written)],
    ["Restored", count(counters.restored)],
    ["Late", count(counters.late)],
    ["With no value", count(counters.null)],
    ["Skipped as bad", count(counters.skipped)],
    ["Dead letters", dead_letters && link("dead-letters", dead_letters, count(counters.dead_lettered))],
    ["Rebalances", count(rebalances)],
  ]));
}

/** @type {(tasks: Task[]) => Element} */
function taskGrid(tasks) {
  /** @type {(cell: (input: Input) => Child) => (task: Task) => Child} */
  const each = (cell) => (task) => task.inputs.map((input) => el("div.line", {}, cell(input)));
  return grid(tasks, (task) => `${task.id} ${task.role}`, [
    ["Task", (task) => [el("code", {}, task.id), task.role !== "active" && tag(task.role)]],
    ["State", (task) => badge(task.state)],
    ["Reads", each((input) => link("topics", input.topic)), "extra"],
    ["Position", each((input) => count(input.position)), "figure.extra"],
    ["Event time", each((input) => ago(input.event_time)), "figure.extra"],
    ["Lag", (task) => count(sum(task.inputs, (input) => input.lag)), "figure"],
    ["Processed", (task) => count(task.counters.processed), "figure"],
  ]);
}
