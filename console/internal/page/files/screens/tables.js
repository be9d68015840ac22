// The tables that can be read.

import { get } from "../api.js";
import { sparkline } from "../charts.js";
import { bytes, count } from "../format.js";
import { live, sizeOf, tableOf } from "../live.js";
import { badge, card, empty, filtered, finder, grid, heading, link, loading, note, problem, restores } from "../widgets.js";

const everyMs = 5000; // a listing may ask the log about every topic

/** @type {() => View} */
export function tables() {
  /** @type {Table[] | undefined} */
  let all;
  let listed = 0;
  return {
    async refresh(_, signal) {
      if (Date.now() - listed < everyMs) return;
      all = (await get(["tables"], signal)).tables;
      listed = Date.now();
    },
    render: (query, failure) => [
      heading("Tables"),
      problem(failure?.message),
      restores(live.status.tables),
      !all ? !failure && loading()
        : !all.length ? empty("No table is open in this process.")
          : card("All tables", finder("Find a table", query), filtered(all, query, (t) => `${t.name} ${t.app ?? ""}`, tableGrid)),
    ],
  };
}

/** @type {(tables: Table[]) => Element} */
function tableGrid(tables) {
  return grid(tables, (t) => t.topic, [
    ["Table", (t) => link("tables", t.topic, t.name)],
    ["App", (t) => t.app, "extra"],
    ["State", (t) => {
      const status = tableOf(t.topic);
      return status ? badge(status.state) : !t.open && note("loads when read");
    }],
    ["Size over time", (t) => sparkline(live.history.points(`row bytes ${t.topic}`)), "extra"],
    ["Rows here", (t) => count(sizeOf(tableOf(t.topic))?.rows), "figure"],
    ["Size", (t) => bytes(sizeOf(tableOf(t.topic))?.bytes), "figure.extra"],
    ["Partitions", (t) => count(t.partitions), "figure.extra"],
  ]);
}
