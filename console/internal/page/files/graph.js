// Draws an app's topology, with live figures on its steps.

import { el, svg } from "./dom.js";
import { about, rate, sum } from "./format.js";
import { box, layout } from "./layout.js";
import { inputs, lag, live, sizeOf, tablesOf } from "./live.js";
import { href } from "./route.js";

/** @import { Spot } from "./layout.js" */

const maxLabel = 24; // characters that fit in a box
const minScale = 0.75; // below this the graph scrolls, rather than shrink

/** @type {(app: App, chosen?: Step) => Element[]} */
export function graph(app, chosen) {
  const { nodes, edges } = app.topology;
  const { width, height, spots, routes } = layout(app.topology);
  const fits = Math.min(1, Math.max(minScale, (document.querySelector(".graph")?.clientWidth ?? width) / width));
  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }));
  return [
    el("div.graph", {}, svg("svg", { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * fits), role: "group", "aria-label": `Steps of ${app.name}` },
      arrow,
      edges.map((edge, i) => svg(`path.edge.${edge.kind}.${[edge.from, edge.to].includes(chosen?.id ?? 0) ? "chosen" : ""}`, { d: curve(routes[i]) })),
      nodes.map((step) => stepBox(app, step, /** @type {Spot} */ (spots.get(step.id)), step === chosen)))),
    el("p.legend", {},
      ["source", "table", "sink"].map((role) => el("span", {}, el(`i.swatch.${role}`), { source: "reads a topic", table: "keeps a table", sink: "writes a topic" }[role])),
      ["repartition", "lookup"].map((kind) => el("span", {}, svg("svg", { width: 24, height: 8 }, svg(`path.edge.${kind}`, { d: "M0 4H24" })), kind))),
  ];
}

/** @type {(route: Spot[]) => string} */
function curve(route) {
  return route.slice(1).map((to, i) => {
    const from = route[i], top = from.y + box.height, last = i === route.length - 2;
    // An edge leaves and arrives on the side where its other end is, so that several stay apart.
    const lean = (/** @type {Spot} */ s, /** @type {Spot} */ other) => s.x + Math.max(-1, Math.min(1, (other.x - s.x) / box.width)) * s.width * 0.3;
    const x0 = lean(from, to), x1 = lean(to, from), end = to.y - (last ? 6 : 0), middle = (top + end) / 2;
    return `${i ? "L" : "M"}${x0} ${top}C${x0} ${middle} ${x1} ${middle} ${x1} ${end}${last ? "v5" : ""}`;
  }).join("");
}

/** @type {(app: App, step: Step) => string} */
function figures(app, step) {
  const tables = tablesOf(app, step), own = tables.filter((table) => table.name === step.name); // without its timers
  const sizes = (own.length ? own : tables).map(sizeOf);
  if (tables.some((table) => table.state === "restoring")) return "restoring";
  if (inputs(app, step).length && step.reads) return `${rate(live.history.last(`read ${app.name} ${step.id}`))} · lag ${about(lag(app, step))}`;
  if (sizes.length && sizes.every(Boolean)) return `${about(sum(sizes, (size) => size?.rows ?? 0))} rows`;
  return step.writes ? rate(live.history.last(`appended ${step.writes}`)) : "";
}

/** @type {(app: App, step: Step, spot: Spot, chosen: boolean) => Element} */
function stepBox(app, step, spot, chosen) {
  const role = step.reads ? "source" : step.tables?.length ? "table" : step.writes ? "sink" : "";
  const name = step.name || step.reads || step.writes || "";
  const letters = [...name || step.kind];
  const label = letters.length > maxLabel ? `${letters.slice(0, maxLabel - 1).join("")}…` : letters.join("");
  const figure = figures(app, step), under = name ? step.kind : step.site?.split("/").at(-1) ?? "";
  return svg(`a.step.${role}`, {
    href: href("apps", app.name, { step: chosen ? undefined : step.id }), "data-key": step.id, "aria-current": chosen && "true",
    "aria-label": `${step.kind} ${name} ${figure}`, transform: `translate(${spot.x - box.width / 2} ${spot.y})`,
  },
  svg("title", {}, `${step.kind} ${name}`),
  svg("rect", { width: box.width, height: box.height, rx: 8 }),
  svg("text.name", { x: 11, y: 21 }, label),
  svg("text.kind", { x: 11, y: 39 }, under.slice(0, 32 - figure.length)),
  svg("text.figures", { x: box.width - 10, y: 39 }, figure));
}
