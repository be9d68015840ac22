// Shows users' keys and values, always as text.

import { el, patch } from "./dom.js";
import { count } from "./format.js";
import { nesting, tokens, unquote } from "./json.js";
import { note, tag } from "./widgets.js";

const maxInline = 160; // characters; a longer value opens on demand
const maxOpened = 100_000;
const maxIndent = 20;

/** What would be invisible, or would reorder the text around it. */
const unseen = /[\p{Cc}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/gu;

/** @type {(text: string) => string} */
function reveal(text) {
  return text.replace(unseen, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @type {(json: string, indented: boolean) => Child[]} */
function colored(json, indented) {
  let depth = 0;
  return tokens(json).map((token, i, all) => {
    const line = () => indented ? `\n${"  ".repeat(Math.min(depth, maxIndent))}` : "";
    const step = nesting(token);
    depth += step;
    if (step > 0) return nesting(all[i + 1]) < 0 ? token : token + line();
    if (step < 0) return nesting(all[i - 1]) > 0 ? token : line() + token;
    if (token === ",") return `,${line() || " "}`;
    if (token === ":") return ": ";
    if (!token.startsWith('"')) return el("span.literal", {}, token);
    // The server's encoder may have escaped what needs no escape, such as "<".
    const text = i < all.length - 1 || /^"(?:[^"\\]|\\.)*"$/.test(token) ? JSON.stringify(JSON.parse(token)) : token;
    return el(all[i + 1] === ":" ? "span.member" : "span.string", {}, reveal(text));
  });
}

/** @type {Set<string>} the long values that are open, which alone are drawn in full */
const opened = new Set();
addEventListener("hashchange", () => {
  for (const details of document.querySelectorAll("details.long")) details.removeAttribute("open");
  opened.clear();
});

/** @type {(json: string, id: string) => Element} */
function shown(json, id) {
  if (json.length <= maxInline) return el("code", {}, colored(json, false));
  /** @type {() => Child} */
  const whole = () => opened.has(id) && [
    colored(json.slice(0, maxOpened), true),
    json.length > maxOpened && note(`\n… and ${count(json.length - maxOpened)} more characters`),
  ];
  /** @type {(event: Event) => void} */
  const ontoggle = (event) => {
    const details = /** @type {HTMLDetailsElement} */ (event.currentTarget);
    if (details.open) opened.add(id);
    else opened.delete(id);
    patch(/** @type {Node} */ (details.lastChild), whole());
  };
  // The cut falls between tokens, or inside a string, so that no number loses digits.
  const start = json.slice(0, maxInline), all = tokens(start);
  const preview = all.at(-1)?.startsWith('"') ? start : all.slice(0, -1).join("");
  return el("details.long", { ontoggle }, el("summary", {}, el("code", {}, colored(preview, false), "…")), el("pre", {}, whole()));
}

/** @type {(pair: Pair, id: string) => Child} bare if it is plain text, and otherwise as JSON */
export function keyOf({ key, key_format }, id) {
  if (key === undefined || key === "null") return note("no key");
  const text = unquote(key);
  const plain = key.startsWith('"') && key.length <= maxInline && text !== "" && text === text.trim() && text === reveal(text);
  return [plain ? el("code", {}, text) : shown(key, `key ${id}`), key_format && tag(key_format)];
}

/** @type {(pair: Pair, id: string) => Child} a windowed table's key, over its window */
export function windowOf(pair, id) {
  const [, key, startDay, start, endDay, end] = /^\{"key":(.*),"start":"([^"]+)T([^"]+)Z","end":"([^"]+)T([^"]+)Z"\}$/s.exec(pair.key ?? "") ?? [];
  if (!key) return keyOf(pair, id);
  return [keyOf({ ...pair, key }, id), " ", el("span.note.window", {}, `${startDay} ${start} to ${endDay === startDay ? "" : `${endDay} `}${end}`)];
}

/** @type {(pair: Pair, id: string) => Child} the id tells a value from the others on the screen */
export function valueOf({ value, value_format }, id) {
  return value === "null" ? tag("tombstone") : [shown(value, `value ${id}`), value_format && tag(value_format)];
}
