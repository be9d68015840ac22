//go:build !cgo || !linux

package malloc

// Trim has nothing to do without glibc.
func Trim() {}
