package project

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/weir/weir/"
	root   = "../.."
)

// layers lists the top folders. Each may import only those after it.
var layers = []string{"cmd", "examples", "benchmarks", "console", "eventsource", "cdc", "stream", "table", "changelog", "compactor", "serde"}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func topFolder(pkg string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(pkg, module), "/")
	return top
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		fields := strings.Fields(line)
		from := topFolder(fields[0])
		if from != "internal" && !slices.Contains(layers, from) {
			t.Errorf("%s is in no layer", fields[0])
		}
		for _, imported := range fields[1:] {
			to, wrong := topFolder(imported), false
			switch {
			case !strings.HasPrefix(imported, module):
			case from == "examples":
				wrong = to != from && strings.Contains(imported, "/internal/")
			case from == "internal": // what serves tests alone may use the public packages
				wrong = to != "internal" && to != "serde" && !strings.HasSuffix(fields[0], "test")
			default:
				wrong = to != "internal" && slices.Index(layers, to) < slices.Index(layers, from)
			}
			if wrong {
				t.Errorf("%s imports %s", fields[0], imported)
			}
		}
	}
}

func TestAnEmbeddedProgramLinksNoClient(t *testing.T) {
	for _, dep := range goList(t, "-deps", "./stream", "./stream/streamtest", "./table", "./changelog", "./eventsource", "./console", "./cdc", "./cdc/debezium", "./serde/avro", "./serde/protobuf") {
		if strings.Contains(dep, "franz-go") || strings.Contains(dep, "jackc/") {
			t.Errorf("it links %s", dep)
		}
	}
}
