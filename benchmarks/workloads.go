package main

// workloads lists everything that is measured, in the order that it runs.
var workloads = []workload{
	// {name, what it measures, its function, the steps that it runs in child processes}
	{"sum", "a durable keyed sum, beside plain Go maps", runSum, sumSteps},
	{"metrics", "the durable sum with metrics collected, beside it with none", runMetrics, metricsSteps},
	{"join", "a stream-table join, beside the durable sum", runJoin, joinSteps},
	{"foreign-key", "a foreign-key join with ten times as many rows under each key", runForeignKey, nil},
	{"tumbling", "a count in one-minute windows, beside the durable sum", runTumbling, tumblingSteps},
	{"open-windows", "the cost of each final result, with 100,000 and 1 M open windows", runOpenWindows, openWindowsSteps},
	{"churn", "the disk of a table whose rows keep beginning and ending", runChurn, nil},
	{"compact", "compacting 1 GiB with 1 M keys, beside a two-pass MD5 map", runCompact, nil},
	{"many-keys", "compacting 20 M keys within 64 MB", runManyKeys, manyKeysSteps},
	{"compact-latency", "append latency during a pass, beside that with none", runCompactLatency, nil},
	{"restore", "a cold restore, against one Pebble Set for each record", runRestore, restoreSteps},
	{"restore-history", "a cold restore after 1 and 10 times the history", runRestoreHistory, restoreSteps},
	{"large-table", "the memory for a table of 50 M rows", runBudget, largeTableSteps},
	{"many-tables", "the memory for an app with 20 tables of 64 partitions", runBudget, manyTablesSteps},
	{"http-reads", "point reads over HTTP while an app is processing, beside an empty handler", runHTTPReads, nil},
	{"kafka-sum", "the durable sum on Kafka, beside franz-go alone", runKafkaSum, kafkaSumSteps},
	{"standby", "taking tasks over on Kafka with a standby, beside a cold restore", runStandby, nil},
	{"slow-call", "a 50 ms call with a limit of 256, beside the ideal rate", runSlowCall, nil},
	{"dead-letters", "the durable sum with 1 % of records dead-lettered, beside that with none", runDeadLetters, deadLettersSteps},
	{"postgres-sink", "a table written to PostgreSQL, beside batched upserts through pgx alone", runPostgresSink, nil},
	{"cdc-snapshot", "a snapshot of 5 M rows, beside COPY to nowhere", runCDCSnapshot, cdcSteps},
	{"cdc-drain", "draining 1 M changes, beside pg_recvlogical to nowhere", runCDCDrain, cdcSteps},
	{"cdc-transaction", "the memory for one transaction of 5 M rows", runCDCTransaction, cdcSteps},
	{"aggregate-commands", "durable commands from 64 callers and from one, beside PostgreSQL", runAggregateCommands, nil},
	{"aggregate-load", "loading an aggregate of 100,000 events, beside one of 10", runAggregateLoad, nil},
	{"aggregate-churn", "the whole folder of a store whose 5 M aggregates begin and end", runAggregateChurn, nil},
}
