// Package differential is a test alone. It gives the same seeded input to weir
// and to Kafka Streams, and compares what comes out. With a real Kafka, it also has
// weir take over from a running Kafka Streams app.
//
// It needs Java 17 and Maven, and runs when WEIR_DIFFERENTIAL or
// WEIR_REQUIRE_SERVERS is 1. WEIR_SEED chooses the first seed. Each scenario is
// built twice: in a test here, and by the Java method that it names.
package differential
