// Package openapi describes routes in OpenAPI 3.0, with the schemas of their Go types.
package openapi

import (
	"cmp"
	"encoding/json/jsontext"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// An Operation is one route. Its bodies are given as values of their types.
type Operation struct {
	ID, Method, Path, Doc string
	Parameters            []Parameter // of the query
	Body, Response        any
	Unavailable           any  // the body of a 503, if that is no error
	Public                bool // needs no token
}

// A Parameter is one name in a query.
type Parameter struct {
	Name, Doc         string
	Type              string // a string by default
	Required, Repeats bool
}

// Events is the Response of a route that sends server-sent events.
type Events struct{}

type object = map[string]any

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

// Describe returns the document, for encoding as JSON. failure is the body of an error.
func Describe(title string, operations []Operation, failure any) map[string]any {
	s, paths := schemas{object{}, map[reflect.Type]string{}}, map[string]object{}
	for _, o := range operations {
		responses := object{"200": s.body("Success.", o.Response), "default": s.body("A failure.", failure)}
		if o.Unavailable != nil {
			responses["503"] = s.body("Not so.", o.Unavailable)
		}
		described := object{"operationId": o.ID, "summary": o.Doc, "parameters": parameters(o), "responses": responses}
		if o.Body != nil {
			described["requestBody"], described["security"] = s.body("What to write.", o.Body), []object{{"token": []string{}}}
		} else if o.Public {
			described["security"] = []object{}
		}
		if paths[o.Path] == nil {
			paths[o.Path] = object{}
		}
		paths[o.Path][strings.ToLower(o.Method)] = described
	}
	return object{
		"openapi": "3.0.3", "info": object{"title": title, "version": "1"}, "servers": []object{{"url": "."}},
		"paths": paths, "security": []object{{}, {"token": []string{}}},
		"components": object{"schemas": s.named, "securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}}},
	}
}

func parameters(o Operation) (all []object) {
	for _, match := range wildcard.FindAllStringSubmatch(o.Path, -1) {
		all = append(all, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, p := range o.Parameters {
		schema := object{"type": cmp.Or(p.Type, "string")}
		if p.Repeats {
			schema = object{"type": "array", "items": schema}
		}
		all = append(all, object{"name": p.Name, "in": "query", "description": p.Doc, "required": p.Required, "schema": schema})
	}
	return all
}

// schemas gives each named struct one schema, so that a type may contain itself.
type schemas struct {
	named object
	names map[reflect.Type]string
}

func (s schemas) body(doc string, v any) object {
	content := object{"text/event-stream": object{"schema": object{"type": "string"}}}
	if _, events := v.(Events); !events {
		content = object{"application/json": object{"schema": s.of(reflect.TypeOf(v))}}
	}
	return object{"description": doc, "content": content}
}

func (s schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[jsontext.Value]():
		return object{"description": "Any JSON.", "nullable": true}
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem())
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case reflect.Struct:
		return s.reference(t)
	}
	return object{"type": "integer", "format": "int64"}
}

func (s schemas) reference(t reflect.Type) object {
	if t.Name() == "" {
		return s.structure(t)
	}
	if s.names[t] == "" {
		name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
		if s.named[name] != nil {
			name = t.String() // with its package
		}
		s.names[t], s.named[name] = name, object{}
		s.named[name] = s.structure(t)
	}
	return object{"$ref": "#/components/schemas/" + s.names[t]}
}

func (s schemas) structure(t reflect.Type) object {
	properties, required := object{}, []string(nil)
	for _, f := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || name == "-" || f.Anonymous && name == "" {
			continue
		}
		name = cmp.Or(name, f.Name)
		if properties[name] = s.of(f.Type); !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	schema := object{"type": "object", "properties": properties}
	if required != nil {
		schema["required"] = required
	}
	return schema
}
