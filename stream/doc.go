// Package stream builds and runs topologies: typed steps from topics, through
// tables, to topics.
//
// A [Builder] gives a [Stream] or a [Table] for each topic, and their methods
// add steps. [Builder.Start] runs the result as an [App], on the embedded log or
// on Kafka. Output, table changes and input positions commit together, so each
// record takes effect exactly once, and a view shows only what is committed.
//
// Building is for one goroutine. The functions given to steps are called from
// one goroutine for each partition at once, and may be called again for a record
// whose commit failed, so they should have no effect but their result. They must
// not change what their arguments point to, except an aggregate's accumulator.
//
// Each step that keeps state has a name, from which its changelog is named. Keys
// are stored in a canonical encoding and values in MessagePack, unless
// [KeySerde] or [ValueSerde] says otherwise.
package stream
