// JSON.parse rounds long numbers, drops trailing zeros and reorders members, so keys
// and values stay JSON text from the server to the screen.

const token = /"[^"\\]*(?:\\.[^"\\]*)*"?|[{}[\],:]|[^\s{}[\],:"]+/g;

/** @type {(text: string) => string[]} splits JSON, which may be cut short */
export function tokens(text) {
  return text.match(token) ?? [];
}

/** @type {(token: string) => number} how a token changes the nesting */
export function nesting(token) {
  return token === "{" || token === "[" ? 1 : token === "}" || token === "]" ? -1 : 0;
}

/**
 * Parses an answer that holds rows or records. Each "key" and "value" becomes its own
 * JSON text, and an integer that a number cannot hold becomes its digits.
 * @type {(text: string) => any}
 */
export function parsePairs(text) {
  const all = tokens(text);
  let out = "";
  for (let i = 0; i < all.length; i++) {
    if (all[i - 1] === ":" && (all[i - 2] === '"key"' || all[i - 2] === '"value"')) {
      const start = i;
      for (let depth = nesting(all[i]); depth > 0 && i + 1 < all.length;) depth += nesting(all[++i]);
      out += JSON.stringify(all.slice(start, i + 1).join(""));
    } else {
      out += /^-?\d+$/.test(all[i]) && !Number.isSafeInteger(Number(all[i])) ? `"${all[i]}"` : all[i];
    }
  }
  return JSON.parse(out);
}

/** @type {(json?: string) => string} the text of a JSON string, and other JSON as it is */
export function unquote(json = "") {
  return json.startsWith('"') ? JSON.parse(json) : json;
}
