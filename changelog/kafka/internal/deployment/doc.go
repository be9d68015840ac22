// Package deployment holds the tests of whole apps on Kafka: with several
// instances, with failures, and beside Kafka's own tools. It has no code.
package deployment
