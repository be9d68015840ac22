package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"testing"
)

const source = `package p

const Limit, hidden = 3, 4

var Err error

type config struct{ list []int }

type alias = config

type Option func(*alias)

type base[T any] struct{ Shared T }

func (*base[T]) Close() error { return nil }

type Box[K comparable] struct {
	base[K]
	Size int
	c    config
}

func (b Box[X]) Map[V any](f func(X) V) []V { return nil }
func (b Box[K]) unexported()                {}

type Sealed interface {
	Name() string
	seal()
}

func New[K comparable](options ...Option) *Box[K] { return nil }
`

const want = `package p
type Box[K comparable] struct {
	Shared K
	Size int
	_ func()
}
func (*Box[K]) Close() error
func Box_Map[K comparable, V any](_ Box[K], f func(K) V) []V
var Err error
const Limit = 3
func New[K comparable](options ...Option) *Box[K]
type Option func(struct{ sealed bool })
type Sealed interface {
	Name() string
	sealed()
}
`

func TestAllThatAUserCanNameIsListed(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := declarations(pkg); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
