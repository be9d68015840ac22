package project

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// publicPackages parses each package that a user can import, tests included, by its folder.
func publicPackages(t *testing.T) (*token.FileSet, map[string][]*ast.File) {
	set, packages := token.NewFileSet(), map[string][]*ast.File{}
	for name, text := range files(t, func(name string) bool {
		top, _, _ := strings.Cut(name, "/")
		program := top == "cmd" || top == "examples" || top == "benchmarks"
		return strings.HasSuffix(name, ".go") && !program && !strings.Contains(name, "internal/") && !strings.Contains(name, "testdata/")
	}) {
		file, err := parser.ParseFile(set, name, text, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		packages[path.Dir(name)] = append(packages[path.Dir(name)], file)
	}
	return set, packages
}

func TestNoSignatureNamesPebbleOrAnInternalType(t *testing.T) {
	set, packages := publicPackages(t)
	for _, files := range packages {
		for _, file := range files {
			if strings.HasSuffix(set.File(file.Pos()).Name(), "_test.go") {
				continue
			}
			hidden := hiddenImports(file)
			var visit func(ast.Node) bool
			visit = func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.FuncDecl:
					if n.Name.IsExported() && (n.Recv == nil || exported(n.Recv.List[0].Type)) {
						ast.Inspect(n.Type, visit)
					}
					return false
				case *ast.ValueSpec: // a sentinel error may be an internal one
					if n.Type != nil {
						ast.Inspect(n.Type, visit)
					}
					return false
				case *ast.SelectorExpr:
					if from, ok := n.X.(*ast.Ident); ok && hidden[from.Name] {
						t.Errorf("%v: the API shows %s.%s", set.Position(n.Pos()), from.Name, n.Sel.Name)
					}
				}
				return true
			}
			ast.FileExports(file)
			ast.Inspect(file, visit)
		}
	}
}

// hiddenImports returns the names of a file's imports that users must not meet.
func hiddenImports(file *ast.File) map[string]bool {
	hidden := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.TrimSuffix(strings.Trim(spec.Path.Value, `"`), "/v2")
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		hidden[name] = strings.Contains(imported, "/internal/") || strings.Contains(imported, "/pebble")
	}
	return hidden
}

// exported reports whether a method's receiver is of an exported type.
func exported(receiver ast.Expr) bool {
	for n := range ast.Preorder(receiver) {
		if name, ok := n.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}

// These types are defined as internal ones, whose fields would become theirs.
func TestOpaqueTypesShowNoField(t *testing.T) {
	for _, opaque := range []reflect.Type{
		reflect.TypeFor[changelog.Log](), reflect.TypeFor[stream.App](), reflect.TypeFor[stream.Builder](),
		reflect.TypeFor[table.View[int, int]](), reflect.TypeFor[table.Index[int, int, int]](),
	} {
		for _, field := range reflect.VisibleFields(opaque) {
			if field.IsExported() || field.Anonymous {
				t.Errorf("%v shows the field %s", opaque, field.Name)
			}
		}
	}
}

func TestEachPublicPackageHasADocAndAnExample(t *testing.T) {
	set, packages := publicPackages(t)
	for folder, files := range packages {
		if len(doc.Examples(files...)) == 0 {
			t.Errorf("%s has no example", folder)
		}
		p, err := doc.NewFromFiles(set, files, module+folder)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(p.Doc, "Package "+p.Name+" ") {
			t.Errorf("%s has no doc comment", folder)
		}
	}
}
