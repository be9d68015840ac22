// The latest samples of the server, which all screens share.

import { get } from "./api.js";
import { sum } from "./format.js";
import { History } from "./history.js";

/** How many of the largest compacted topics are sampled, at a call for each. */
const maxCleanings = 20;

export const live = {
  /** @type {Status} */
  status: { apps: [], tables: [], copies: [] },
  /** @type {Topic[] | undefined} */
  topics: undefined,
  /** @type {Error | undefined} why the topics are missing, or old */
  topicsFailure: undefined,
  /** @type {Map<string, Cleaning[]>} by topic */
  cleanings: new Map(),
  history: new History(),
};

/** @type {() => Promise<void>} */
export async function sampleStatus() {
  live.status = await get(["status"]);
  const { apps, tables } = live.status;
  const { history } = live;
  history.rate("processed", apps.map((app) => [app.name, app.counters.processed]));
  history.gauge("lag", sum(apps, (app) => lag(app)));
  for (const app of apps) {
    history.rate(`processed ${app.name}`, [["", app.counters.processed]]);
    history.gauge(`lag ${app.name}`, lag(app));
    for (const step of app.topology.nodes.filter((step) => step.reads)) {
      history.rate(`read ${app.name} ${step.id}`, inputs(app, step).map((input) => [`${input.partition}`, input.position]));
    }
  }
  for (const table of tables.filter((table) => table === tableOf(table.topic))) {
    const size = sizeOf(table);
    if (!size) continue;
    history.gauge(`rows ${table.topic}`, size.rows);
    history.gauge(`row bytes ${table.topic}`, size.bytes);
  }
  history.prune();
}

/** @type {() => Promise<void>} */
export async function sampleTopics() {
  /** @type {{topics: Topic[]}} */
  const { topics } = await get(["topics"]);
  live.topics = topics;
  for (const topic of topics) {
    live.history.rate(`appended ${topic.name}`, topic.partitions.map((p) => [`${p.partition}`, p.end]));
    if (topic.bytes >= 0) live.history.gauge(`bytes ${topic.name}`, topic.bytes);
  }
  if (topics.every((topic) => topic.bytes >= 0)) live.history.gauge("bytes", sum(topics, (topic) => topic.bytes));

  const largest = topics.filter((topic) => topic.compacted && topic.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const cleanings = new Map();
  for (const { name } of largest.slice(0, maxCleanings)) {
    // It may have been deleted meanwhile. Its own screen tells of other failures.
    const answer = await get(["topics", name, "compaction"]).catch(() => undefined);
    if (answer) cleanings.set(name, answer.partitions);
  }
  live.cleanings = cleanings;
}

/** @type {(app: App, step?: Step) => Input[]} all of an app's, or those of one step */
export function inputs(app, step) {
  return app.tasks
    .filter((task) => !step || task.part === step.part)
    .flatMap((task) => task.inputs)
    .filter((input) => !step || input.topic === step.reads);
}

/** @type {(app: App, step?: Step) => number} in offsets */
export function lag(app, step) {
  return sum(inputs(app, step), (input) => input.lag);
}

/** @type {(name: string) => Topic | undefined} */
export function topicOf(name) {
  return live.topics?.find((topic) => topic.name === name);
}

/** @type {(topic: string) => TableStatus | undefined} the writer's if that is here, or else a copy */
export function tableOf(topic) {
  const tables = live.status.tables.filter((table) => table.topic === topic);
  return tables.find((table) => table.kind !== "follower") ?? tables[0];
}

/** @type {(app: App, step: Step) => TableStatus[]} */
export function tablesOf(app, step) {
  return (step.tables ?? []).flatMap((name) => live.status.tables.find((t) => t.app === app.name && t.name === name) ?? tableOf(name) ?? []);
}

/** @type {(table?: TableStatus) => {rows: number, bytes: number} | undefined} of its active partitions here, once counted */
export function sizeOf(table) {
  const active = table?.partitions.filter((p) => !p.standby) ?? [];
  if (!active.length || !active.every((p) => p.counted)) return undefined;
  return { rows: sum(active, (p) => p.rows), bytes: sum(active, (p) => p.bytes) };
}

/** @type {(cleanings: Cleaning[]) => number} the share of what can be cleaned that is dirty */
export function dirtyRatio(cleanings) {
  return sum(cleanings, (c) => c.stats.dirty_bytes) / sum(cleanings, (c) => c.stats.dirty_bytes + c.stats.clean_bytes) || 0;
}
