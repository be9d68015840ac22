// Package stresstest holds the tests that take all of weir at once to its edges:
// a disk that is really full, the stated limits, the life cycle, and a soak.
package stresstest
