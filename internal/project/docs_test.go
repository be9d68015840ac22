package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// files returns the text of each file of the repository whose path passes keep.
func files(t *testing.T, keep func(path string) bool) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (d.Name() == ".git" || d.Name() == "target"):
			return fs.SkipDir
		case d.IsDir() || !keep(path):
			return nil
		}
		text, err := os.ReadFile(filepath.Join(root, path))
		found[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files: %v", len(found), err)
	}
	return found
}

func pages(t *testing.T) map[string]string {
	return files(t, func(path string) bool { return strings.HasSuffix(path, ".md") })
}

// bare drops blank lines, and evens out the spaces in the others.
func bare(code string) string {
	var out strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return out.String() + "\n"
}

func TestCodeInTheDocsIsFromExamplesThatRun(t *testing.T) {
	var examples strings.Builder
	for _, code := range files(t, func(path string) bool {
		name := filepath.Base(path)
		return strings.HasSuffix(name, ".go") && strings.HasPrefix(path, "examples/") ||
			strings.HasPrefix(name, "example") && strings.HasSuffix(name, "_test.go")
	}) {
		examples.WriteString(bare(code))
	}
	block := regexp.MustCompile("(?s)```go\n(.*?)```")
	for path, text := range pages(t) {
		for _, match := range block.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(examples.String(), bare(match[1])) {
				t.Errorf("%s has code that is in no example:\n%s", path, match[1])
			}
		}
	}
}

func TestLinksResolve(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(root, filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s links to %s, which is missing", path, match[1])
			}
		}
	}
}
