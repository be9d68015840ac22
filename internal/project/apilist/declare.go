package main

import (
	"bytes"
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A printer writes the declarations of one package.
type printer struct {
	bytes.Buffer
	pkg     *types.Package
	imports map[string]bool
}

// declarations returns a source file with all that a package exports. Where that
// shows an internal or unexported type, the file does not compile.
func declarations(pkg *types.Package) string {
	p := &printer{pkg: pkg, imports: map[string]bool{}}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			p.declare(object)
		}
	}
	head := "package " + pkg.Name() + "\n"
	for _, path := range slices.Sorted(maps.Keys(p.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	return head + p.String()
}

func (p *printer) qualify(other *types.Package) string {
	if other == p.pkg {
		return ""
	}
	p.imports[other.Path()] = true
	return other.Name()
}

// The compiler names the results of a function that returns from within a range
// over a function. That is no part of the API.
var soleResult, anyResult = regexp.MustCompile(`\(#rv1 ([^#]*)\)$`), regexp.MustCompile(`#rv\d+ `)

func (p *printer) show(t types.Type) string {
	shown := soleResult.ReplaceAllString(types.TypeString(t, p.qualify), "$1")
	return anyResult.ReplaceAllString(shown, "")
}

func (p *printer) signature(f *types.Func) string {
	return f.Name() + strings.TrimPrefix(p.show(f.Type()), "func")
}

func (p *printer) declare(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		typed := " " + p.show(o.Type())
		if strings.HasPrefix(typed, " untyped") {
			typed = ""
		}
		fmt.Fprintf(p, "const %s%s = %s\n", o.Name(), typed, o.Val().ExactString())
	case *types.Func:
		fmt.Fprintf(p, "func %s\n", p.signature(o))
	default:
		if named, ok := o.Type().(*types.Named); ok && named.Obj() == o {
			fmt.Fprintf(p, "type %s %s\n", p.show(named), p.underlying(named))
			p.methods(named)
		} else {
			fmt.Fprintln(p, types.ObjectString(o, p.qualify))
		}
	}
}

// underlying shows what a type is, less what a user cannot name.
func (p *printer) underlying(named *types.Named) string {
	switch t := named.Underlying().(type) {
	case *types.Struct:
		fields, hidden := p.fields(t)
		return "struct" + block(fields, hidden)
	case *types.Interface:
		if !t.IsMethodSet() {
			break
		}
		var methods []string
		hidden := ""
		for m := range t.Methods() {
			if m.Exported() {
				methods = append(methods, p.signature(m))
			} else {
				hidden = "sealed()"
			}
		}
		return "interface" + block(methods, hidden)
	case *types.Signature:
		if t.Params().Len() == 1 && unnamable(t.Params().At(0).Type()) { // an option
			return "func(struct{ sealed bool })"
		}
	}
	return p.show(named.Underlying())
}

func unnamable(t types.Type) bool {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Pkg() != nil && (!named.Obj().Exported() || internal(named.Obj().Pkg().Path()))
}

func block(lines []string, hidden string) string {
	if len(lines) == 0 {
		return "{ " + hidden + " }"
	}
	if hidden != "" {
		lines = append(lines, hidden)
	}
	return " {\n\t" + strings.Join(lines, "\n\t") + "\n}"
}

// fields returns the fields that a user can name, and one that stands for the
// rest, which decide whether values can be compared.
func (p *printer) fields(s *types.Struct) (fields []string, hidden string) {
	for i := range s.NumFields() {
		f := s.Field(i)
		if f.Exported() {
			line := p.show(f.Type())
			if !f.Embedded() {
				line = f.Name() + " " + line
			}
			if tag := s.Tag(i); tag != "" {
				line += " `" + tag + "`"
			}
			fields = append(fields, line)
			continue
		}
		if !types.Comparable(f.Type()) {
			hidden = "_ func()"
		} else if hidden == "" {
			hidden = "_ bool"
		}
		if inner, ok := embedded(f); ok {
			promoted, _ := p.fields(inner)
			fields = append(fields, promoted...)
		}
	}
	return fields, hidden
}

func embedded(f *types.Var) (*types.Struct, bool) {
	t := f.Type()
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	return s, ok && f.Embedded()
}

// methods writes a type's own methods, and those promoted from unexported fields.
func (p *printer) methods(named *types.Named) {
	var self types.Type = named
	if named.TypeParams().Len() > 0 {
		var params []types.Type
		for param := range named.TypeParams().TypeParams() {
			params = append(params, param)
		}
		self, _ = types.Instantiate(nil, named, params, false) // it fails only if it validates
	}
	ofValue := types.NewMethodSet(self)
	for m := range types.NewMethodSet(types.NewPointer(self)).Methods() {
		f, _ := m.Obj().(*types.Func)
		s, _ := named.Underlying().(*types.Struct)
		if !f.Exported() || len(m.Index()) > 1 && s.Field(m.Index()[0]).Exported() {
			continue
		}
		receiver := self
		if ofValue.Lookup(f.Pkg(), f.Name()) == nil {
			receiver = types.NewPointer(self)
		}
		if f.Signature().TypeParams().Len() > 0 {
			p.genericMethod(named, receiver, f)
		} else {
			fmt.Fprintf(p, "func (%s) %s\n", p.show(receiver), p.signature(f))
		}
	}
}

// genericMethod writes a method as the function TYPE_METHOD. Given a method that
// returns its own type with new arguments, as Stream.Map does, apidiff compares
// the methods of that instance in turn, and never ends.
func (p *printer) genericMethod(named *types.Named, receiver types.Type, f *types.Func) {
	s := f.Signature()
	var typeParams []string
	for _, list := range []*types.TypeParamList{named.TypeParams(), s.TypeParams()} {
		for param := range list.TypeParams() {
			typeParams = append(typeParams, p.show(param)+" "+p.show(param.Constraint()))
		}
	}
	name := "_"
	if s.Params().Len() > 0 && s.Params().At(0).Name() == "" {
		name = ""
	}
	params := slices.AppendSeq([]*types.Var{types.NewParam(0, p.pkg, name, receiver)}, s.Params().Variables())
	plain := types.NewSignatureType(nil, nil, nil, types.NewTuple(params...), s.Results(), s.Variadic())
	fmt.Fprintf(p, "func %s_%s[%s]%s\n", named.Obj().Name(), f.Name(), strings.Join(typeParams, ", "), strings.TrimPrefix(p.show(plain), "func"))
}
