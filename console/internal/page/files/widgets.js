// The pieces that screens are made of.

import { el } from "./dom.js";
import { count, percent, sum } from "./format.js";
import { href, refine } from "./route.js";

/** @type {(title: string, ...beside: Child[]) => Element} */
export function heading(title, ...beside) {
  return el("div.heading", {}, el("h1", { tabindex: -1 }, title), beside);
}

/** @type {(title: string, aside: Child, ...content: Child[]) => Element} */
export function card(title, aside, ...content) {
  return el("section.card", { "data-key": title }, el("header", {}, el("h2", {}, title), aside), content);
}

/** @type {(text: Child) => Element} */
export function note(text) {
  return el("span.note", {}, text);
}

/** @type {(text: string) => Element} */
export function tag(text) {
  return el("span.tag", {}, text);
}

/** @type {(...text: Child[]) => Element} */
export function empty(...text) {
  return el("p.empty", {}, text);
}

/** @type {() => Element} */
export function loading() {
  return el("p.empty.loading", {}, "Loading…");
}

/** @type {(message?: string, subject?: string) => Child} nothing, if there is no message */
export function problem(message, subject) {
  return message && el("p.problem", { role: "alert" }, subject && el("strong", {}, `${subject}: `), message);
}

/** @type {(state: State) => Element} */
export function badge(state) {
  return el(`span.state.${{ running: "good", failed: "bad", starting: "busy", restoring: "busy" }[state]}`, {}, state);
}

/** @type {(section: string, name: string, text?: string) => Element} */
export function link(section, name, text = name) {
  return el("a", { href: href(section, name) }, text);
}

/** @type {(section: string, names: string[], chosen: string) => Child} links between a section's subjects, if it has several */
export function tabs(section, names, chosen) {
  return names.length > 1 && el("nav.tabs", { "aria-label": "Others" }, names.map((name) =>
    el("a", { href: href(section, name), "aria-current": name === chosen && "page" }, name)));
}

/** @type {(entries: [term: string, value: Child][]) => Element} those that have a value */
export function facts(entries) {
  return el("dl.facts", {}, entries.map(([term, value]) => value && el("div", {}, el("dt", {}, term), el("dd", {}, value))));
}

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child, classes?: string]} Column
 *   The class "figure" aligns to the right, and "extra" is left out on a narrow screen.
 */

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} key
 * @param {Column<T>[]} columns
 * @param {(item: T) => string} [rowClass]
 * @returns {Element}
 */
export function grid(items, key, columns, rowClass) {
  return el("div.grid", {}, el("table", {},
    el("thead", {}, el("tr", {}, columns.map(([title, , classes = ""]) => el(`th.${classes}`, { scope: "col" }, title)))),
    el("tbody", {}, items.map((item) => el(`tr.${rowClass?.(item) ?? ""}`, { "data-key": key(item) },
      columns.map(([, cell, classes = ""]) => el(`td.${classes}`, {}, cell(item))))))));
}

/** @type {(label: string, query: URLSearchParams, ...before: Child[]) => Element} a form whose fields are the address's query */
export function finder(label, query, ...before) {
  /** @type {(event: Event) => void} */
  const find = (event) => {
    event.preventDefault();
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (event.currentTarget))];
    refine(Object.fromEntries(fields.map(([name, value]) => [name, String(value)])));
  };
  return el("form.finder", { role: "search", oninput: find, onsubmit: find }, before, el("input", {
    type: "search", name: "q", value: query.get("q") ?? "", placeholder: label, "aria-label": label,
    "aria-keyshortcuts": "/", autocomplete: "off", autocapitalize: "off", spellcheck: "false", maxlength: 2000,
  }));
}

/** The most rows that a list draws. A search finds the others. */
const maxListed = 200;

/** @type {<T>(items: T[], query: URLSearchParams, text: (item: T) => string, draw: (found: T[]) => Child) => Child} */
export function filtered(items, query, text, draw) {
  const wanted = (query.get("q") ?? "").trim().toLowerCase();
  const found = items.filter((item) => text(item).toLowerCase().includes(wanted));
  if (!found.length) return empty("Nothing matches.");
  return [draw(found.slice(0, maxListed)), found.length > maxListed && empty(`${count(found.length - maxListed)} more. Search to find them.`)];
}

/** @type {(tables: (TableStatus | undefined)[]) => Child} the progress of those that are being restored */
export function restores(tables) {
  const bars = tables.flatMap((table) => {
    if (!table || table.state === "failed" || !table.partitions.some((p) => p.restore.active)) return [];
    const done = sum(table.partitions, (p) => p.restore.done), total = sum(table.partitions, (p) => p.restore.total);
    const left = table.partitions.filter((p) => p.restore.active);
    return el("div.restore", {},
      el("span", {}, link("tables", table.topic, table.name), " ", left.every((p) => p.standby) && tag("standby")),
      el("progress", { max: total || 1, value: total ? done : undefined, "aria-label": `Restore of ${table.name}` }),
      el("strong", {}, percent(done / total)),
      note(`${count(done)} of ${count(total)} offsets · ${left.length} of ${table.partitions.length} partitions to go`));
  });
  return bars.length > 0 && card("Restoring", note("Reads of a table wait until it is loaded"), bars);
}
