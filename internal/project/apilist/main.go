// Apilist prints what the module's public packages export, as Go declarations
// with no bodies. Each package follows a line "-- FOLDER --", and a generic
// method is listed as the function TYPE_METHOD.
//
// scripts/api keeps this list as its baseline. The compiler's export data would
// serve too, but it is binary, and holds every internal type that can be reached.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "apilist:", err)
		os.Exit(1)
	}
}

// A listed is a package, as go list describes it.
type listed struct {
	ImportPath, Name, Export string
	Module                   struct{ Path string }
}

func run(out io.Writer) error {
	all, err := goList("./...")
	if err != nil {
		return err
	}
	var paths []string
	for _, p := range all {
		if p.Name != "main" && !internal(p.ImportPath) {
			paths = append(paths, p.ImportPath)
		}
	}
	public, err := goList(append([]string{"-export"}, paths...)...)
	if err != nil {
		return err
	}
	for _, p := range public {
		open := func(string) (io.ReadCloser, error) { return os.Open(p.Export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(p.ImportPath)
		if err != nil {
			return err
		}
		folder := strings.TrimPrefix(p.ImportPath, p.Module.Path+"/")
		if _, err := fmt.Fprintf(out, "-- %s --\n%s\n", folder, declarations(pkg)); err != nil {
			return err
		}
	}
	return nil
}

func internal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func goList(args ...string) (packages []listed, err error) {
	cmd := exec.Command("go", append([]string{"list", "-json=ImportPath,Name,Export,Module"}, args...)...)
	cmd.Stderr = os.Stderr
	data, err := cmd.Output()
	for in := json.NewDecoder(bytes.NewReader(data)); err == nil && in.More(); {
		var p listed
		err = in.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
}
