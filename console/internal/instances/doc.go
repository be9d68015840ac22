// Package instances tests the consoles of several processes on one Kafka cluster.
package instances
