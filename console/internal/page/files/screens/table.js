// One table: a search, and a page of live rows.
//
// The page is read again every second. A watch would send every change of the
// table, which on a busy one is far more than a browser can take.

import { Failure, get, getPairs } from "../api.js";
import { chart } from "../charts.js";
import { keyOf, valueOf, windowOf } from "../data.js";
import { el } from "../dom.js";
import { bytes, count, instant, plural, rate } from "../format.js";
import { live, tableOf } from "../live.js";
import { href } from "../route.js";
import { badge, card, empty, finder, grid, heading, link, loading, note, problem, restores, tag } from "../widgets.js";

const pageRows = 50;
const siftedRows = 1000; // how many rows one page of a search for text looks through
const goneMs = 5000; // how long a deleted row stays in sight

/** @typedef {Row & {changed?: boolean, goneAt?: number}} Seen */
/** @typedef {{asked: string, rows: Seen[], next?: string, sifted: boolean}} Page */

/** @type {(name: string) => View} by its topic, or its own name */
export function table(name) {
  /** @type {Table | undefined} */
  let about;
  /** @type {Page | undefined} */
  let page;
  /** @type {Map<string, string>} the token of the page before each one that was reached from it */
  const earlier = new Map();

  return {
    async refresh(query, signal) {
      about ??= /** @type {Table} */ (await get(["tables", name], signal));
      const token = query.get("page") ?? "";
      const wanted = modeOf(about, query) === "text" ? query.get("q")?.toLowerCase() ?? "" : "";
      /** @type {{rows: Row[], next?: string}} */
      const { rows: read, next } = await getPairs(["tables", name, "rows"], { ...searchOf(about, query), page: token, limit: wanted ? siftedRows : pageRows }, signal);
      const rows = read.filter((row) => `${row.key}\n${row.value}`.toLowerCase().includes(wanted));
      const asked = query.toString();
      page = { asked, next, sifted: Boolean(wanted), rows: page?.asked === asked ? compare(page.rows, rows, Boolean(next)) : rows };
      if (next) earlier.set(next, token);
    },

    render(query, failure) {
      const topic = about?.topic ?? name, status = tableOf(topic), { history } = live;
      const waits = status?.state === "restoring" || failure instanceof Failure && failure.code === "timeout" && !page;
      const current = page?.asked === query.toString();
      return [
        heading(about?.name ?? status?.name ?? topic, status && badge(status.state), about && note([
          about.app && ["kept by ", link("apps", about.app), " · "], "topic ", link("topics", topic), ` · ${plural(about.partitions, "partition")}`,
        ])),
        problem(status?.failure),
        restores([status]),
        status && el("div.charts", {},
          chart("Rows here", history.points(`rows ${topic}`), count),
          chart("Keys and values", history.points(`row bytes ${topic}`), bytes),
          chart("Changes", history.points(`appended ${topic}`), rate)),
        card("Rows", about && searchForm(about, query),
          !waits && failure?.message !== status?.failure && problem(failure?.message),
          waits ? empty("The rows will show when the table is loaded.")
            : !page || failure && !current ? !failure && loading()
              : el("div.rows", { "aria-busy": String(!current) }, rowGrid(page, query, Boolean(about?.key.serde.startsWith("windowed"))), pager(name, query, page, earlier))),
      ];
    },
  };
}

/** @type {(table: Table, query: URLSearchParams) => string} "prefix", "from", "text", or "index:" and its name */
function modeOf({ key }, query) {
  const text = ["", "string", "bytes", "custom"].includes((key.serde === "windowed" && key.inner || key).serde ?? "");
  return query.get("by") ?? (text ? "prefix" : key.serde === "int64" ? "from" : "text");
}

/** @type {(table: Table, query: URLSearchParams) => Query} */
function searchOf(table, query) {
  const mode = modeOf(table, query), text = query.get("q") ?? "";
  if (mode.startsWith("index:")) return { index: mode.slice("index:".length), term: text };
  // Such keys are in the order of their windows' ends, and the latest matter most.
  if (mode === "text") return { reverse: table.key.serde === "windowed-by-end" ? "true" : undefined };
  return mode === "from" ? { from: text } : { prefix: text };
}

/** @type {(table: Table, query: URLSearchParams) => Element} */
function searchForm(table, query) {
  const mode = modeOf(table, query);
  const modes = [["prefix", "Key starts with"], ["from", "From the key"], ["text", "Row contains"], ...table.indexes.map((name) => [`index:${name}`, `Index ${name}`])];
  return finder({ prefix: "The start of a key", from: "A key, as text or JSON", text: "Text in a key or value" }[mode] ?? "A term", query,
    el("select", { name: "by", "aria-label": "Search by" }, modes.map(([value, text]) => el("option", { value, selected: value === mode }, text))));
}

/**
 * Marks the rows that are new or changed, and keeps those that have gone in their
 * places for a while. A row that was only pushed off the end has not gone.
 * @type {(before: Seen[], now: Row[], more: boolean) => Seen[]}
 */
function compare(before, now, more) {
  const was = new Map(before.filter((row) => !row.goneAt).map((row) => [row.id, row]));
  const present = new Set(now.map((row) => row.id));
  const lastKept = before.findLastIndex((row) => present.has(row.id));
  /** @type {Seen[]} */
  const rows = now.map((row) => ({ ...row, changed: was.get(row.id)?.value !== row.value }));
  let place = 0;
  before.forEach((row, i) => {
    const goneAt = row.goneAt ?? Date.now();
    if (present.has(row.id)) place = rows.findIndex((r) => r.id === row.id) + 1;
    else if ((!more || i < lastKept) && Date.now() - goneAt < goneMs) rows.splice(place++, 0, { ...row, goneAt });
  });
  return rows;
}

/** @type {(page: Page, query: URLSearchParams, windowed: boolean) => Element} */
function rowGrid({ rows, next, sifted }, query, windowed) {
  if (!rows.length && next) return empty("No row on this page matches.");
  if (!rows.length) return empty(query.get("q") ? "No row matches." : query.get("page") ? "There are no more rows." : "This table has no rows.");
  const gone = sifted || query.get("by")?.startsWith("index:") ? "gone" : "deleted"; // it may only have ceased to match
  return grid(rows, (row) => row.id, [
    windowed ? ["Key and window (UTC)", (row) => windowOf(row, row.id), "key"] : ["Key", (row) => keyOf(row, row.id), "key"],
    ["Value", (row) => [valueOf(row, row.id), row.goneAt !== undefined && tag(gone)], "value"],
    ["Time (UTC)", (row) => note(instant(row.time)), "figure.extra"],
  ], (row) => row.goneAt ? "gone" : row.changed ? "changed" : "");
}

/** @type {(topic: string, query: URLSearchParams, page: Page, earlier: Map<string, string>) => Child} */
function pager(topic, query, { next, sifted }, earlier) {
  const token = query.get("page");
  /** @type {(text: string, page?: string) => Element} */
  const to = (text, page) => el("a.button", page === undefined
    ? { role: "link", "aria-disabled": "true", tabindex: -1 }
    : { href: href("tables", topic, { ...Object.fromEntries(query), page }) }, text);
  return (token || next) && el("nav.pager", { "aria-label": "Pages" },
    sifted && note(`A page searches ${count(siftedRows)} rows`),
    to("First", token ? "" : undefined), to("Previous", earlier.get(token ?? "")), to("Next", next));
}
