// Package page holds the console's web page.
package page

import "embed"

// Files has index.html at its root.
//
//go:embed index.html
var Files embed.FS
