// Figures as text. A figure that is not known is a dash.

export const unknown = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {<T>(items: T[], of: (item: T) => number) => number} */
export function sum(items, of) {
  return items.reduce((total, item) => total + of(item), 0);
}

/** @type {(n?: number) => string} with every digit */
export function count(n) {
  return n === undefined ? unknown : whole.format(n);
}

/** @type {(n: number, noun: string) => string} */
export function plural(n, noun) {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @type {(n?: number) => string} in at most five characters */
export function about(n) {
  return n === undefined ? unknown : short.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
}

/** @type {(perSecond?: number) => string} */
export function rate(perSecond) {
  return perSecond === undefined ? unknown : `${about(perSecond)}/s`;
}

/** @type {(n?: number) => string} */
export function bytes(n) {
  if (n === undefined || n < 0) return unknown;
  const power = Math.min(5, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const size = n / 1024 ** power;
  return `${size.toFixed(power && size < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @type {(share: number) => string} never 100% for less than all */
export function percent(share) {
  return Number.isFinite(share) ? `${Math.floor(share * 100)}%` : unknown;
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  /** @type {[number, string][]} */
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [size, name] = units.find(([size]) => ms >= size * (size > 1000 ? 2 : 1)) ?? [1, "ms"];
  return `${count(ms / size)} ${name}`;
}

/** @type {(time?: string) => string} by the browser's clock */
export function ago(time) {
  if (!time) return unknown;
  const ms = Date.now() - Date.parse(time);
  if (Number.isNaN(ms)) return time;
  return Math.abs(ms) < 2000 ? "just now" : ms < 0 ? `${duration(-ms)} ahead` : `${duration(ms)} ago`;
}

/** @type {(ms: Int64) => string} in UTC */
export function instant(ms) {
  const date = new Date(Number(ms));
  return Number.isNaN(date.getTime()) ? `${ms} ms` : date.toISOString().replace("T", " ").slice(0, -5);
}
