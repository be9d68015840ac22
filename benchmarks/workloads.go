package main

// workloads lists everything that is measured, in the order that it runs.
var workloads = []workload{
	// {name, what it measures, its function, the steps that it runs in child processes}
	{"sum", "a durable keyed sum, beside plain Go maps", runSum, sumSteps},
	{"churn", "the disk of a table whose rows keep beginning and ending", runChurn, nil},
}
