package main

// workloads lists everything that is measured, in the order that it runs.
var workloads = []workload{
	// {name, what it measures, its function, the steps that it runs in child processes}
}
