// The last records of a topic.

import { getPairs } from "./api.js";
import { topicOf } from "./live.js";

export class Tail {
  /** @type {LogRecord[] | undefined} the newest first */
  records;
  #read = ""; // how the topic stood when they were read

  /**
   * Reads again only if the topic has changed, since that reads every partition.
   * @type {(topic: string, limit: number, signal: AbortSignal) => Promise<void>}
   */
  async refresh(topic, limit, signal) {
    const stands = JSON.stringify([topic, topicOf(topic)?.partitions]);
    if (stands === this.#read) return;
    const { records } = await getPairs(["topics", topic, "records"], { limit }, signal);
    this.records = records.reverse();
    this.#read = stands;
  }
}

/** @type {(record: LogRecord) => string} */
export function placeOf(record) {
  return `${record.partition}:${record.offset}`;
}
