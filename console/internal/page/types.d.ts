// The types that the page's JSDoc refers to. The answers mirror openapi.json.

type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;
type Query = Record<string, string | number | undefined>;
type Point = { time: number; value: number };

/** What follows the # in the address: /section/name?query. */
type Route = { section: string; name: string; query: URLSearchParams };

/** A screen lives until the section or the name in the address changes. */
interface View {
  /** Fetches what the screen needs beyond the shared samples. It is called every second. */
  refresh?(query: URLSearchParams, signal: AbortSignal): Promise<void>;
  /** Draws the whole screen. The failure is that of the last refresh. */
  render(query: URLSearchParams, failure?: Error): Child;
}

type State = "starting" | "restoring" | "running" | "failed";
type Health = { state: State; failure?: string };
type Status = { apps: App[]; tables: TableStatus[]; copies: Copy[] };
type Counters = Record<"processed" | "written" | "null" | "late" | "skipped" | "dead_lettered" | "restored", number>;
type App = Health & { name: string; topology: Topology; dead_letters?: string; counters: Counters; rebalances: number; tasks: Task[] };
type Topology = { parts: { id: number; partitions: number }[]; nodes: Step[]; edges: Edge[] };
type Step = { id: number; part: number; kind: string; name?: string; site?: string; reads?: string; writes?: string; tables?: string[] };
type Edge = { from: number; to: number; kind: "records" | "lookup" | "repartition" };
type Task = { id: string; part: number; partition: number; role: string; state: State; counters: Counters; inputs: Input[] };
type Input = { topic: string; partition: number; position: number; end: number; lag: number; event_time?: string };
type TableStatus = Health & { name: string; app?: string; topic: string; kind: string; partitions: TablePartition[] };
type TablePartition = {
  partition: number; standby?: boolean; counted: boolean; rows: number; bytes: number;
  cache_hits: number; cache_misses: number; restore: { active: boolean; done: number; total: number };
};
type Copy = Health & { name: string; topics: string[]; position?: string; lag_bytes: number; lag_ns: number };

type Format = { serde: string; inner?: Format };
type Table = { name: string; app?: string; topic: string; partitions: number; open: boolean; key: Format; value: Format; indexes: string[] };
type Topic = {
  name: string; compacted: boolean; config: Record<string, string>; bytes: number;
  partitions: { partition: number; start: number; end: number; bytes: number }[];
};
type Segment = { base: number; next: number; records: number; bytes: number; clean_bytes: number; dirty_bytes: number; state: string };
type Cleaning = {
  stats: {
    partition: number; records: number; bytes: number; clean_bytes: number; dirty_bytes: number; dirty_ratio: number;
    tombstones: number; holds?: { name: string; offset: number; tombstones: number }[];
    last_pass?: string; pass_duration_ns: number; bytes_read: number; bytes_written: number; failure?: string;
  };
  decision: { action: string; reason: string };
  segments: Segment[];
};

/** A key and a value, each as the JSON text that the server sent. */
type Pair = { key?: string; key_format?: string; value: string; value_format?: string };
/** An integer, in digits if a number would round it. */
type Int64 = number | string;
type Row = Pair & { id: string; time: Int64 };
type LogRecord = Pair & { time: Int64; partition: number; offset: Int64; headers?: Pair[] };
