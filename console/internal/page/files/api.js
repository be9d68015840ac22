// Calls the console's routes, which are beside the page under any prefix.

import { parsePairs } from "./json.js";
import { search } from "./route.js";

const patienceMs = 20_000; // longer than any wait that the server is asked for

/** A failure of a call. Its code is the server's, or "unreachable". */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {string} code
   */
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

/** @type {(path: string[], query: Query, signal?: AbortSignal) => Promise<string>} */
async function call(path, query, signal) {
  // fetch refuses a URL with a password in it, which the page's own may have.
  const url = new URL(`api/${path.map(encodeURIComponent).join("/")}${search(query)}`, location.origin + location.pathname);
  const deadline = AbortSignal.timeout(patienceMs);
  let response, text;
  try {
    response = await fetch(url, { cache: "no-store", signal: signal ? AbortSignal.any([signal, deadline]) : deadline });
    text = await response.text();
  } catch {
    throw new Failure(deadline.aborted ? "the server does not answer" : "the server cannot be reached", "unreachable");
  }
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) { // a proxy's
    throw new Failure(`the answer is not the console's (HTTP ${response.status})`, "unreachable");
  }
  if (response.ok) return text;
  const { error, code } = JSON.parse(text);
  throw new Failure(error ?? `HTTP ${response.status}`, code);
}

/** @type {(path: string[], signal?: AbortSignal) => Promise<any>} */
export async function get(path, signal) {
  return JSON.parse(await call(path, { timeout: "15s" }, signal));
}

/** @type {(path: string[], query: Query, signal: AbortSignal) => Promise<any>} gets rows or records */
export async function getPairs(path, query, signal) {
  return parsePairs(await call(path, { timeout: "15s", ...query }, signal));
}
