// Figures over time. The server keeps none, so they start when the page is opened.

const keptMs = 15 * 60_000;
const rateMs = 6000; // a rate is the mean over about this long, so that commits do not show

export class History {
  /** @type {Map<string, Point[]>} */
  #series = new Map();
  /** @type {Map<string, Map<string, number>>} the last reading of each counter */
  #counters = new Map();

  /** @type {(name: string) => Point[]} the oldest first */
  points(name) {
    return this.#series.get(name) ?? [];
  }

  /** @type {(name: string) => number | undefined} */
  last(name) {
    return this.points(name).at(-1)?.value;
  }

  /** @type {(name: string, value: number) => void} */
  gauge(name, value) {
    const time = Date.now();
    const points = this.points(name);
    points.push({ time, value });
    while (points[0].time < time - keptMs) points.shift();
    this.#series.set(name, points);
  }

  /**
   * Records how fast some counters grow together, each second. One that is new, or
   * has started again, adds nothing: a task that arrives is no burst of records.
   * @type {(name: string, counters: [id: string, value: number][]) => void}
   */
  rate(name, counters) {
    const before = this.#counters.get(name);
    this.#counters.set(name, new Map(counters));
    const totals = `total of ${name}`;
    let total = this.last(totals) ?? 0;
    for (const [id, value] of counters) total += Math.max(0, value - (before?.get(id) ?? value));
    const now = Date.now();
    const since = this.points(totals).findLast((p) => p.time <= now - rateMs) ?? this.points(totals)[0];
    if (since && now > since.time) this.gauge(name, (total - since.value) * 1000 / (now - since.time));
    this.gauge(totals, total);
  }

  /** @type {() => void} forgets the series of what has gone */
  prune() {
    for (const [name, points] of this.#series) {
      if (points[points.length - 1].time >= Date.now() - keptMs) continue;
      this.#series.delete(name);
      this.#counters.delete(name);
    }
  }
}
