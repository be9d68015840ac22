// Package project holds the tests that are about the whole repository: the order
// of its imports, the shape of its API, and the truth of its docs.
package project
