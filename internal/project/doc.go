// Package project holds the tests that are about the whole repository: the order
// of its imports, and the truth of its docs.
package project
