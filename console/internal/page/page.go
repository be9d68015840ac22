// Package page holds the console's web page: ES modules and CSS, served as they are.
//
// main.js chooses a screen from files/screens by the address. Once a second it has
// the screen draw itself afresh, and dom.js patches the difference in. Data gets into
// the page only as text nodes and attribute values. The JSDoc types are checked by
//
//	npx -p typescript tsc -p console/internal/page/jsconfig.json
package page

import (
	"embed"
	"io/fs"
)

//go:embed files
var embedded embed.FS

// Files has index.html at its root.
var Files, _ = fs.Sub(embedded, "files") // it fails only for an invalid name
