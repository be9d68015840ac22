// One topic: its size, each partition's segments with the compactor's reason, and its last records.

import { get } from "../api.js";
import { chart } from "../charts.js";
import { keyOf, valueOf } from "../data.js";
import { el } from "../dom.js";
import { ago, bytes, count, duration, instant, percent, plural, rate, sum } from "../format.js";
import { unquote } from "../json.js";
import { live, tableOf, topicOf } from "../live.js";
import { condense, offsetsOf, segmentBar, segmentLegend } from "../segments.js";
import { placeOf, Tail } from "../tail.js";
import { card, empty, facts, grid, heading, link, loading, note, problem, tag } from "../widgets.js";

const lastRecords = 10;

/** @type {(name: string) => View} */
export function topic(name) {
  /** @type {Cleaning[] | undefined} */
  let cleanings;
  const tail = new Tail();
  return {
    async refresh(_, signal) {
      const topic = topicOf(name);
      if (!topic) return;
      if (topic.bytes >= 0) cleanings = (await get(["topics", name, "compaction"], signal)).partitions;
      await tail.refresh(name, lastRecords, signal);
    },

    render(_, failure) {
      const topic = topicOf(name), table = tableOf(name);
      if (!topic) return [heading(name), problem(live.topicsFailure?.message) || (live.topics ? empty("This log has no topic of this name.") : loading())];
      return [
        heading(name, topic.compacted && tag("compacted"),
          note([plural(topic.partitions.length, "partition"), table && [" · table ", link("tables", name, table.name)]])),
        problem(failure?.message),
        el("div.charts", {},
          topic.bytes >= 0 && chart("Size on disk", live.history.points(`bytes ${name}`), bytes),
          chart("Appends", live.history.points(`appended ${name}`), rate)),
        topic.bytes < 0
          ? card("Partitions", note("The brokers keep the segments, and compact them"), extentGrid(topic))
          : card("Segments", segmentLegend(topic.compacted), cleanings ? partitions(topic, cleanings) : !failure && loading()),
        card("Last records", note("The newest first"), tail.records ? recordGrid(tail.records) : !failure && loading()),
        card("Settings", null, Object.keys(topic.config).length
          ? el("div.settings", {}, facts(Object.entries(topic.config).sort().map(([key, value]) => [key, el("code", {}, value)])))
          : empty("All are at their defaults.")),
      ];
    },
  };
}

/** @type {(topic: Topic, cleanings: Cleaning[]) => Child} all to one scale */
function partitions({ compacted }, cleanings) {
  const fullBytes = Math.max(...cleanings.map((c) => sum(c.segments, (s) => s.bytes)));
  return cleanings.map(({ stats, decision, segments }) => el("div.partition", {},
    el("header", {}, el("h3", {}, `Partition ${stats.partition}`), note([
      plural(stats.records, "record"), bytes(stats.bytes),
      ...compacted ? [`${percent(stats.dirty_ratio)} dirty`, plural(stats.tombstones, "tombstone")] : [],
    ].join(" · "))),
    segmentBar(segments, fullBytes),
    el("p.decision", {}, el(`span.state.${decision.action === "wait" ? "" : "busy"}`, {}, decision.action), el("span", {}, decision.reason)),
    problem(stats.failure, "The last pass failed"),
    stats.holds?.map((hold) => el("p.note", {}, `${hold.name}, at offset ${count(hold.offset)}, keeps up to ${plural(hold.tombstones, "expired tombstone")}.`)),
    el("details", {},
      el("summary.note", {}, plural(segments.length, "segment"), stats.last_pass &&
        ` · the last pass, ${ago(stats.last_pass)}, read ${bytes(stats.bytes_read)} and wrote ${bytes(stats.bytes_written)} in ${duration(stats.pass_duration_ns / 1e6)}`),
      grid(condense(segments), (s) => `${s.base}`, [
        ["Offsets", offsetsOf],
        ["State", (s) => [el(`i.swatch.${s.state}`), s.state !== "waiting" ? s.state : compacted ? "too young" : "closed"]],
        ["Records", (s) => count(s.records), "figure"],
        ["Size", (s) => bytes(s.bytes), "figure"],
      ]))));
}

/** @type {(topic: Topic) => Element} */
function extentGrid({ partitions }) {
  return grid(partitions, (p) => `${p.partition}`, [
    ["Partition", (p) => `${p.partition}`],
    ["Start", (p) => count(p.start), "figure"],
    ["End", (p) => count(p.end), "figure"],
  ]);
}

/** @type {(records: LogRecord[]) => Element} */
function recordGrid(records) {
  if (!records.length) return empty("This topic has no records.");
  return grid(records, placeOf, [
    ["Key", (r) => keyOf(r, placeOf(r)), "key"],
    ["Value", (r) => [valueOf(r, placeOf(r)), r.headers?.map((h, i) =>
      el("div.note", {}, `${unquote(h.key)}: `, h.value === "null" ? "null" : valueOf(h, `${placeOf(r)} ${i}`)))], "value"],
    ["Partition", (r) => `${r.partition}`, "figure.extra"],
    ["Offset", (r) => `${r.offset}`, "figure.extra"],
    ["Time (UTC)", (r) => note(instant(r.time)), "figure.extra"],
  ]);
}
