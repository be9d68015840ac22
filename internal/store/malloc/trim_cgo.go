//go:build cgo && linux

package malloc

/*
#include <malloc.h>

static void trim(void) {
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
*/
import "C"

// Trim releases the free pages of every arena. It changes no setting of the process.
func Trim() { C.trim() }
