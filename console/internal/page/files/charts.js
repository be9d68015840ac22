// Figures over time, drawn from zero up.

import { el, svg } from "./dom.js";
import { duration } from "./format.js";

const minSpanMs = 30_000;

/** @type {(points: Point[]) => number} */
function peak(points) {
  return Math.max(0, ...points.map((p) => p.value));
}

/** @type {(points: Point[]) => number} */
function span(points) {
  return Math.max(minSpanMs, points.length && points[points.length - 1].time - points[0].time);
}

/** @type {(points: Point[]) => Element} with the latest at the right edge */
export function sparkline(points) {
  const top = peak(points) || 1, end = points.at(-1)?.time ?? 0, width = span(points);
  const xs = points.map((p) => (100 - (end - p.time) / width * 100).toFixed(2));
  const line = points.map((p, i) => `${xs[i]},${(98 - p.value / top * 92).toFixed(1)}`).join(" ");
  return svg("svg.sparkline", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    points.length > 1 && [svg("polygon", { points: `${xs[0]},100 ${line} 100,100` }), svg("polyline", { points: line })]);
}

/** @type {(title: string, points: Point[], show: (value?: number) => string) => Element} the latest figure, over its past */
export function chart(title, points, show) {
  return el("section.card.chart", { "data-key": title },
    el("h2", {}, title),
    el("p.reading", {}, show(points.at(-1)?.value)),
    sparkline(points),
    el("p.axis", {}, points.length > 1
      ? [el("span", {}, `last ${duration(span(points))}`), el("span", {}, `peak ${show(peak(points))}`)]
      : el("span", {}, "no history yet")));
}
