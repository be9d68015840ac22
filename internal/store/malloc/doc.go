// Package malloc gives free memory of the C heap back to the system.
//
// With cgo, Pebble keeps its block cache there. glibc has an arena for each
// thread, goroutines wander between threads, and an arena keeps what is freed in
// it. Left alone, a busy cache comes to take several times its size.
package malloc
