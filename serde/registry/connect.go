package registry

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math"
	"strconv"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/serde/internal/avrocodec"
)

// ConnectAvro returns a function that turns what Kafka Connect's Avro converter
// wrote into what its JSON converter would have, with the schema. It is for
// ToJSON in package cdc/debezium, and is safe for concurrent use.
func ConnectAvro(client *sr.Client) func(data []byte) ([]byte, error) {
	var known memo[*connectSchema]
	return func(data []byte) ([]byte, error) {
		id, body, err := cutID(data)
		if err != nil {
			return nil, err
		}
		s, err := known.get(id, func(ctx context.Context) (*connectSchema, error) { return fetchConnect(ctx, client, id) })
		if err != nil {
			return nil, fmt.Errorf("schema %d: %w", id, err)
		}
		v, err := avrocodec.Decode[any](s.writer, body)
		if err != nil {
			return nil, err
		}
		out, err := appendValue([]byte(s.prefix), s.root, v)
		return append(out, '}'), err
	}
}

type connectSchema struct {
	writer *avro.Schema
	root   *avro.SchemaNode
	prefix string // the JSON up to the payload
}

func fetchConnect(ctx context.Context, client *sr.Client, id int) (*connectSchema, error) {
	if client == nil {
		return nil, errNoClient
	}
	// A custom type with no functions leaves a logical type raw, as Connect's JSON has it.
	var raw []avro.SchemaOpt
	for _, logical := range []string{"decimal", "date", "time-millis", "time-micros", "timestamp-millis", "timestamp-micros"} {
		raw = append(raw, avro.CustomType{LogicalType: logical})
	}
	writer, err := fetchAvro(ctx, client, id, raw...)
	if err != nil {
		return nil, err
	}
	root := writer.Root().ExpandReferences()
	described, err := json.Marshal(describe(root), json.Deterministic(true))
	return &connectSchema{writer, root, `{"schema":` + string(described) + `,"payload":`}, err
}

// present looks through the union that makes a value optional.
func present(n *avro.SchemaNode) *avro.SchemaNode {
	for i := range n.Branches {
		if len(n.Branches) <= 2 && n.Branches[i].Type != "null" {
			return &n.Branches[i]
		}
	}
	return n
}

var connectTypes = map[string]string{"record": "struct", "int": "int32", "long": "int64", "enum": "string", "fixed": "bytes"}

// describe returns Connect's schema, of which the converter has kept the name
// and the parameters as properties.
func describe(n *avro.SchemaNode) map[string]any {
	n = present(n)
	s := map[string]any{"type": n.Type, "name": n.Props["connect.name"], "parameters": n.Props["connect.parameters"]}
	if t, ok := connectTypes[n.Type]; ok {
		s["type"] = t
	}
	var fields []any
	for i := range n.Fields {
		field := describe(&n.Fields[i].Type)
		field["field"] = n.Fields[i].Name
		fields = append(fields, field)
	}
	switch {
	case fields != nil:
		s["fields"] = fields
	case n.Items != nil:
		s["items"] = describe(n.Items)
	case n.Values != nil:
		s["values"] = describe(n.Values)
	}
	return s
}

// appendValue keeps a record's fields in their order.
func appendValue(dst []byte, n *avro.SchemaNode, v any) (_ []byte, err error) {
	n = present(n)
	switch v := v.(type) {
	case float32:
		return appendFloat(dst, float64(v), 32), nil
	case float64:
		return appendFloat(dst, v, 64), nil
	case []any:
		if n.Items == nil {
			break
		}
		dst = append(dst, '[')
		for i := 0; i < len(v) && err == nil; i++ {
			dst, err = appendValue(comma(dst, i), n.Items, v[i])
		}
		return append(dst, ']'), err
	case map[string]any:
		if n.Type != "record" {
			break
		}
		dst = append(dst, '{')
		for i := 0; i < len(n.Fields) && err == nil; i++ {
			f := &n.Fields[i]
			if dst, err = jsontext.AppendQuote(comma(dst, i), f.Name); err == nil {
				dst, err = appendValue(append(dst, ':'), &f.Type, v[f.Name])
			}
		}
		return append(dst, '}'), err
	}
	data, err := json.Marshal(v, json.Deterministic(true))
	return append(dst, data...), err
}

func comma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.AppendQuote(dst, jsontext.Float(f).String())
	}
	return jsontext.AppendFloat(dst, f, bits)
}
