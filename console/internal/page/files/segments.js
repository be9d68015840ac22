// Draws a partition's segments, as the compactor sees them.

import { el, svg } from "./dom.js";
import { bytes, count, plural, sum } from "./format.js";

const maxDrawn = 120; // past this, neighbors are drawn as one
const minPercent = 0.5; // of the bar, so that an empty segment shows

/** @type {(segments: Segment[]) => Segment} neighbors as one, in the state of the last */
function merge(segments) {
  const { next, state } = segments[segments.length - 1];
  /** @type {(field: "records" | "bytes" | "clean_bytes" | "dirty_bytes") => number} */
  const total = (field) => sum(segments, (s) => s[field]);
  return { base: segments[0].base, next, state, records: total("records"), bytes: total("bytes"), clean_bytes: total("clean_bytes"), dirty_bytes: total("dirty_bytes") };
}

/** @type {(segments: Segment[]) => Segment[]} at most maxDrawn, with the last on its own */
export function condense(segments) {
  if (segments.length <= maxDrawn) return segments;
  const closed = segments.slice(0, -1), size = Math.ceil(closed.length / (maxDrawn - 1));
  const groups = Array.from({ length: Math.ceil(closed.length / size) }, (_, i) => merge(closed.slice(i * size, (i + 1) * size)));
  return [...groups, ...segments.slice(-1)];
}

/** @type {(segment: Segment) => string} */
export function offsetsOf({ base, next }) {
  return next > base ? `${count(base)} to ${count(next - 1)}` : `from ${count(base)}`;
}

/** @type {(x: number, width: number, shares: [state: string, share: number][]) => Element[]} */
function stripes(x, width, shares) {
  return shares.filter(([, share]) => share > 0).map(([state, share]) => {
    const stripe = svg(`rect.${state}`, { x: `${x}%`, width: `${width * share}%`, height: "100%" });
    x += width * share;
    return stripe;
  });
}

/** @type {(x: number, width: number) => Element} marks bytes that count as dirty, though their segment is still active */
function underline(x, width) {
  return svg("rect.dirty", { x: `${x}%`, y: "75%", width: `${width}%`, height: "25%" });
}

/** @type {(segments: Segment[], fullBytes: number) => Element} to a scale on which fullBytes fill the bar */
export function segmentBar(segments, fullBytes) {
  const drawn = condense(segments), room = 100 - minPercent * drawn.length;
  const states = ["clean", "dirty", "waiting", "active"].map((state) => `${segments.filter((s) => s.state === state).length} ${state}`);
  let x = 0;
  return svg("svg.segments", { role: "img", "aria-label": `Segments: ${states.join(", ")}` }, drawn.map((s) => {
    const left = x, width = minPercent + room * s.bytes / (fullBytes || 1);
    const clean = s.clean_bytes / s.bytes || 0, dirty = s.dirty_bytes / s.bytes || 0;
    x += width;
    return svg("g", {},
      svg("title", {}, `${s.state}: offsets ${offsetsOf(s)}, ${plural(s.records, "record")}, ${bytes(s.bytes)}`),
      stripes(left, width, s.state === "active" ? [["active", 1]] : [["clean", clean], ["dirty", dirty], [s.state, 1 - clean - dirty]]),
      s.state === "active" && dirty > 0 && underline(left + width * clean, width * dirty),
      svg("rect.seam", { x: `${x}%`, width: 2, height: "100%" }));
  }));
}

/** @type {(cleanings: Cleaning[]) => Element} all of a topic's bytes, by state */
export function shareBar(cleanings) {
  const all = cleanings.flatMap((c) => c.segments), total = sum(all, (s) => s.bytes) || 1;
  const closed = all.filter((s) => s.state !== "active");
  const clean = sum(closed, (s) => s.clean_bytes) / total, dirty = sum(closed, (s) => s.dirty_bytes) / total;
  const active = (sum(all, (s) => s.bytes) - sum(closed, (s) => s.bytes)) / total;
  return svg("svg.segments.shares", { "aria-hidden": "true" },
    stripes(0, 100, [["clean", clean], ["dirty", dirty], ["waiting", 1 - clean - dirty - active], ["active", active]]),
    underline(100 - 100 * active, 100 * sum(all, (s) => s.state === "active" ? s.dirty_bytes : 0) / total));
}

/** @type {(compacted: boolean) => Element} */
export function segmentLegend(compacted) {
  const states = compacted ? { clean: "clean", dirty: "dirty", waiting: "too young", active: "active", both: "active and dirty" } : { waiting: "closed", active: "active" };
  return el("span.legend", {}, Object.entries(states).map(([state, text]) => el("span", {}, el(`i.swatch.${state}`), text)));
}
