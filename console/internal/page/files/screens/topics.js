// The log's topics.

import { sparkline } from "../charts.js";
import { bytes, count, percent, rate, sum } from "../format.js";
import { dirtyRatio, live } from "../live.js";
import { card, empty, filtered, finder, grid, heading, link, loading, problem, tag } from "../widgets.js";

/** @type {() => View} */
export function topics() {
  return {
    render(query) {
      const { topics, topicsFailure } = live;
      /** @type {(topic: Topic) => number} the log's own bookkeeping comes last */
      const rank = (topic) => Number(topic.name.startsWith("_"));
      return [
        heading("Topics"),
        problem(topicsFailure?.message),
        !topics ? !topicsFailure && loading()
          : !topics.length ? empty("This log has no topics yet.")
            : card("All topics", finder("Find a topic", query), filtered(topics.toSorted((a, b) => rank(a) - rank(b)), query, (t) => t.name, topicGrid)),
      ];
    },
  };
}

/** @type {(topics: Topic[]) => Element} */
function topicGrid(topics) {
  /** @type {import("../widgets.js").Column<Topic>[]} */
  const onDisk = [
    ["Size over time", (t) => sparkline(live.history.points(`bytes ${t.name}`)), "extra"],
    ["Size", (t) => bytes(t.bytes), "figure"],
    ["Dirty", (t) => {
      const cleanings = live.cleanings.get(t.name);
      return percent(cleanings ? dirtyRatio(cleanings) : NaN);
    }, "figure.extra"],
  ];
  return grid(topics, (t) => t.name, [
    ["Topic", (t) => [link("topics", t.name), t.compacted && tag("compacted")]],
    ["Partitions", (t) => count(t.partitions.length), "figure.extra"],
    ["Offsets", (t) => count(sum(t.partitions, (p) => p.end - p.start)), "figure.extra"],
    ["Appends", (t) => rate(live.history.last(`appended ${t.name}`)), "figure"],
    ...topics.some((t) => t.bytes >= 0) ? onDisk : [],
  ]);
}
