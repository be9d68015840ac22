// The records that apps could not handle, each with its cause.

import { keyOf, valueOf } from "../data.js";
import { el } from "../dom.js";
import { instant } from "../format.js";
import { unquote } from "../json.js";
import { live, topicOf } from "../live.js";
import { placeOf, Tail } from "../tail.js";
import { card, empty, facts, filtered, finder, heading, link, loading, note, problem, tabs } from "../widgets.js";

const lastLetters = 100;

/** @type {() => string[]} those of the apps here, and those that are named as such by apps elsewhere */
function letterTopics() {
  const named = (live.topics ?? []).map((topic) => topic.name).filter((name) => /(^|[._-])(dead|dlq|deadletters?)($|[._-])/i.test(name));
  return [...new Set([...live.status.apps.flatMap((app) => app.dead_letters ?? []), ...named])];
}

/** @type {(name: string) => View} of the first topic, if no name is given */
export function letters(name) {
  const tail = new Tail();
  /** @type {() => string | undefined} */
  const chosen = () => name || letterTopics()[0];
  return {
    async refresh(_, signal) {
      const topic = chosen();
      if (topic && topicOf(topic)) await tail.refresh(topic, lastLetters, signal);
    },

    render(query, failure = live.topicsFailure) {
      const topic = chosen();
      if (!topic) {
        return [heading("Dead letters"), empty("No app here keeps dead letters. Start one with ", el("code", {}, "stream.DeadLetters(topic)"), " to keep the records that it cannot handle.")];
      }
      const records = live.topics && !topicOf(topic) ? [] : tail.records;
      return [
        heading("Dead letters", note(["topic ", link("topics", topic)]), tabs("dead-letters", letterTopics(), topic)),
        problem(failure?.message),
        !records ? !failure && loading()
          : !records.length ? empty("There are none.")
            : [card(records.length < lastLetters ? "The newest first" : `The last ${lastLetters}, the newest first`, finder("Find a key, value or cause", query),
              filtered(records, query, (r) => [r.key, r.value, header(r, "weir.error")].join(" "), (found) => found.map(letter))),
            el("p.note", {}, "Once the cause is fixed, ", el("code", {}, "stream.Resend"), " sends them back to their topics.")],
      ];
    },
  };
}

/** @type {(record: LogRecord, name: string) => string} */
function header(record, name) {
  return unquote(record.headers?.findLast((h) => unquote(h.key) === name)?.value);
}

/** @type {(record: LogRecord) => Element} */
function letter(record) {
  const id = placeOf(record), from = header(record, "weir.topic");
  return el("article.letter", { "data-key": id },
    el("h3", {}, header(record, "weir.error") || "No cause was recorded"),
    facts([
      ["Key", keyOf(record, id)],
      ["Value", valueOf(record, id)],
      ["From", from && [link("topics", from), `, partition ${header(record, "weir.partition")}, offset ${header(record, "weir.offset")}`]],
      ["Time", `${instant(record.time)} UTC`],
    ]));
}
