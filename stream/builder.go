package stream

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
)

// A Builder collects a topology. Mistakes are kept, with their file and line,
// and [Builder.Start] reports them all.
type Builder opaqueBuilder

type opaqueBuilder = engine.Draft

func (b *Builder) program() *engine.Program { return (*engine.Draft)(b).Program() }

// NewBuilder returns an empty topology. The name identifies the app: processes
// that use the same one share the work, and the app's own topics start with it.
//
// The options hold for every [Builder.Start] and [Builder.CheckUpgrade], and so in
// tests too.
func NewBuilder(name string, opts ...AppOption) *Builder {
	b := &Builder{}
	b.program().Options = appendOptions(nil, opts)
	b.program().App, b.program().Handlers = name, map[*plan.Node]func(*engine.Task) engine.Handler{}
	return b
}

// A node is a step that is being built.
type node struct {
	*plan.Node
	b *Builder
}

// add adds a step that receives the records of its parents.
func (b *Builder) add(kind string, parents ...node) node {
	n := node{b.program().Add(&plan.Node{Kind: kind, Site: callSite()}), b}
	for _, p := range parents {
		if n.owns(p) {
			n.Parents = append(n.Parents, p.Node)
		}
	}
	return n
}

// looksAt makes n read the rows of a table, which must be partitioned alike.
func (n node) looksAt(table node) {
	if n.Keyed = true; n.owns(table) {
		n.Lookups = append(n.Lookups, table.Node)
	}
}

func (n node) owns(input node) bool {
	if input.b != n.b {
		n.mistake("an input comes from another builder")
	}
	return input.b == n.b
}

func (n node) mistake(format string, args ...any) { n.b.program().Mistake(n.Node, format, args...) }

// need notes a mistake unless the step was given all its functions.
func (n node) need(given bool) {
	if !given {
		n.mistake("a function is nil")
	}
}

// callSite returns the file and line of the user's code that is adding a step.
func callSite() string {
	const module = "github.com/weir/weir/"
	var pcs [24]uintptr
	for frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])]); ; {
		frame, more := frames.Next()
		ours := strings.HasPrefix(frame.Function, module) && !strings.HasPrefix(frame.Function, module+"examples/")
		if !ours || !more || strings.HasSuffix(frame.File, "_test.go") {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}

// An emit passes one record on. Its time and headers are the task's.
type emit[K, V any] func(K, V) error

// A port is where a step's records come out.
type port[K, V any] struct {
	node
	listeners []func(*engine.Task) emit[K, V]
}

// listen adds a consumer, which build makes anew for each task, or leaves out by
// returning nil.
func (p *port[K, V]) listen(build func(*engine.Task) emit[K, V]) {
	p.listeners = append(p.listeners, build)
}

// open returns the function that feeds all of the port's consumers in a task.
func (p *port[K, V]) open(t *engine.Task) emit[K, V] {
	return t.Once(p, func() any {
		var all []emit[K, V]
		for i := 0; i < len(p.listeners) && t.Runs(p.Node); i++ {
			if next := p.listeners[i](t); next != nil {
				all = append(all, next)
			}
		}
		if len(all) == 1 {
			return all[0]
		}
		return emit[K, V](func(k K, v V) error {
			for _, next := range all {
				if err := next(k, v); err != nil {
					return err
				}
			}
			return nil
		})
	}).(emit[K, V])
}

// step adds a step with one input. op makes its code for a task, around the
// code of all that follows it.
func step[K, V, K2, V2 any](in *port[K, V], kind string, op func(t *engine.Task, next emit[K2, V2]) emit[K, V]) *port[K2, V2] {
	out := &port[K2, V2]{node: in.b.add(kind, in.node)}
	in.listen(func(t *engine.Task) emit[K, V] {
		if !t.Runs(out.Node) {
			return nil
		}
		return op(t, out.open(t))
	})
	return out
}
