// Is all well, how far behind is it, and does compaction keep up?

import { chart, sparkline } from "../charts.js";
import { el } from "../dom.js";
import { ago, bytes, count, duration, percent, plural, rate, sum } from "../format.js";
import { dirtyRatio, lag, live } from "../live.js";
import { href } from "../route.js";
import { segmentLegend, shareBar } from "../segments.js";
import { badge, card, empty, grid, heading, link, note, problem, restores } from "../widgets.js";

const maxTopics = 6;

/** @type {() => View} */
export function overview() {
  return { render };
}

/** @type {() => Child} */
function render() {
  const { status: { apps, tables, copies }, history } = live;
  const all = [...apps, ...tables.filter((table) => !table.app), ...copies];
  const stuck = [...live.cleanings].flatMap(([topic, partitions]) =>
    problem(partitions.find((p) => p.stats.failure)?.stats.failure, `Compaction of ${topic}`) || []);
  const failed = all.filter((one) => one.state === "failed"), waiting = all.filter((one) => one.state !== "running");
  const largest = [...live.cleanings].filter(([topic]) => !topic.startsWith("_weir_")).slice(0, maxTopics);
  const failures = failed.length + stuck.length;
  const [tone, verdict] = failures ? ["bad", plural(failures, "failure")] : waiting.length ? ["busy", "not ready yet"] : all.length ? ["good", "all running"] : ["", "idle"];
  return [
    heading("Overview", el(`span.state.${tone}`, {}, verdict),
      note([plural(apps.length, "app"), plural(tables.length, "table"), live.topics && plural(live.topics.length, "topic")].filter(Boolean).join(" · "))),
    failed.map((one) => problem(one.failure, one.name)),
    stuck,
    el("div.charts", {},
      apps.length > 0 && [chart("Records processed", history.points("processed"), rate), chart("Lag, in offsets", history.points("lag"), count)],
      history.points("bytes").length > 0 && chart("Log on disk", history.points("bytes"), bytes)),
    restores(tables),
    card("Apps", null, apps.length ? appGrid(apps) : empty("No app runs in this process. Its log's ", link("tables", "", "tables"), " and ", link("topics", "", "topics"), " can still be read.")),
    copies.length > 0 && card("Database copies", null, copyGrid(copies)),
    largest.length > 0 && card("Compaction", segmentLegend(true), compactionGrid(largest)),
  ];
}

/** @type {(apps: App[]) => Element} */
function appGrid(apps) {
  return grid(apps, (app) => app.name, [
    ["App", (app) => link("apps", app.name)],
    ["State", (app) => badge(app.state)],
    ["Recently", (app) => sparkline(live.history.points(`processed ${app.name}`)), "extra"],
    ["Rate", (app) => rate(live.history.last(`processed ${app.name}`)), "figure"],
    ["Lag", (app) => count(lag(app)), "figure"],
    ["Processed", (app) => count(app.counters.processed), "figure.extra"],
    ["Late", (app) => count(app.counters.late), "figure.extra"],
    ["Skipped", ({ dead_letters, counters: { skipped } }) =>
      dead_letters && skipped ? el("a", { href: href("dead-letters", dead_letters) }, count(skipped)) : count(skipped), "figure.extra"],
  ]);
}

/** @type {(copies: Copy[]) => Element} */
function copyGrid(copies) {
  return grid(copies, (copy) => copy.name, [
    ["Slot", (copy) => copy.name],
    ["State", (copy) => badge(copy.state)],
    ["Topics", (copy) => copy.topics.map((topic, i) => [i > 0 && ", ", link("topics", topic)]), "extra"],
    ["Position", (copy) => el("code", {}, copy.position), "extra"],
    ["Behind", (copy) => copy.lag_ns || copy.lag_bytes ? `${duration(copy.lag_ns / 1e6)} · ${bytes(copy.lag_bytes)}` : "caught up", "figure"],
  ]);
}

/** @type {(topics: [string, Cleaning[]][]) => Element} */
function compactionGrid(topics) {
  /** @type {(cleanings: Cleaning[]) => string | undefined} */
  const lastPass = (cleanings) => cleanings.flatMap((c) => c.stats.last_pass ?? []).sort((a, b) => Date.parse(b) - Date.parse(a))[0];
  return grid(topics, ([topic]) => topic, [
    ["Largest topics", ([topic]) => link("topics", topic)],
    ["Bytes by state", ([, cleanings]) => shareBar(cleanings), "wide"],
    ["Dirty", ([, cleanings]) => percent(dirtyRatio(cleanings)), "figure"],
    ["Size", ([, cleanings]) => bytes(sum(cleanings, (c) => c.stats.bytes)), "figure.extra"],
    ["Last pass", ([, cleanings]) => ago(lastPass(cleanings)), "figure.extra"],
  ]);
}
