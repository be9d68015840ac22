// Package goldentest holds weir to the data that its releases have written.
//
// Each folder in testdata is a log, with its local state, as one set of formats
// left it. The tests open a copy of each, check all that it holds, and go on
// from there. A folder is never changed or written again: where a test fails,
// users' data would be misread. When a format's version rises, add a folder:
//
//	WEIR_WRITE_GOLDEN=v2 go test -run TestWrite ./internal/goldentest
//
// What only a server can write is held beside its reader, by tests that need none:
// a copy in cdc/postgres/testdata, and the bytes of cursors and of the group's
// messages under changelog/kafka/internal.
package goldentest
