package records

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/lines"
	"github.com/weir/weir/internal/schema"
)

const plainObjectsHint = "to read plain objects, add --key-field NAME or --format json"

// A splitter takes JSON objects and arrays apart. Its parts share the memory of the whole.
type splitter struct {
	decoder jsontext.Decoder
	buffer  bytes.Buffer
}

// split calls visit with each member of an object, or each element of an array under an empty name.
func (s *splitter) split(json []byte, visit func(name, value []byte) error) error {
	s.buffer = *bytes.NewBuffer(json)
	s.decoder.Reset(&s.buffer)
	open, err := s.decoder.ReadToken()
	if err != nil {
		return invalidJSON(json, err)
	}
	for named := open.Kind() == '{'; s.decoder.PeekKind() != '}' && s.decoder.PeekKind() != ']'; {
		var name, value []byte
		if named {
			if name, err = s.next(json); err != nil {
				return err
			}
			name = unquote(name)
		}
		if value, err = s.next(json); err != nil {
			return err
		}
		if err := visit(name, value); err != nil {
			return err
		}
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return invalidJSON(json, err)
	}
	if _, err := s.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("more text follows the JSON object: put one record on each line")
	}
	return nil
}

func (s *splitter) next(json []byte) ([]byte, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, invalidJSON(json, err)
	}
	end := int(s.decoder.InputOffset())
	return json[end-len(value) : end], nil
}

// unquote returns the text of a valid JSON string, and any other JSON as it is.
func unquote(json []byte) []byte {
	if len(json) == 0 || json[0] != '"' {
		return json
	}
	if bytes.IndexByte(json, '\\') < 0 {
		return json[1 : len(json)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, json)
	return text
}

func isNull(json []byte) bool { return json == nil || string(json) == "null" }

func readEnvelopes(text *bufio.Reader, o Options, visit func(Record) error) error {
	var s splitter
	return lines.Each(text, func(_ int, line []byte) error {
		r, err := parseEnvelope(&s, line, o.Topic)
		if err != nil {
			return err
		}
		return visit(r)
	})
}

func parseEnvelope(s *splitter, line []byte, topic schema.Topic) (r Record, err error) {
	if jsontext.Value(line).Kind() != '{' {
		return r, errors.New(`a record is a JSON object such as {"key":"a","value":1}: ` +
			"for an array of plain objects add --format json, for CSV --format csv, and for text -K SEP")
	}
	var key, keyMark, value, valueMark, when, headers []byte
	err = s.split(line, func(name, json []byte) error {
		switch string(name) {
		case "key":
			key = json
		case "value":
			value = json
		case "key_format":
			keyMark = unquote(json)
		case "value_format":
			valueMark = unquote(json)
		case "time":
			when = json
		case "headers":
			headers = json
		case "partition", "offset": // consume prints these, and the log assigns them anew
		default:
			return fmt.Errorf(`unknown field %q: a record has "key", "value", "time" and "headers"; %s`, name, plainObjectsHint)
		}
		return nil
	})
	if err != nil {
		return r, err
	}
	if value == nil {
		return r, errors.New(`there is no "value": to delete the key, write "value":null`)
	}
	if !isNull(key) {
		if r.Key, err = display.ParseKey(topic.Key, key, display.Mark(keyMark)); err != nil {
			return r, fmt.Errorf("the key: %w", err)
		}
	}
	if !isNull(value) {
		if r.Value, err = display.ParseValue(topic.Value, value, display.Mark(valueMark)); err != nil {
			return r, fmt.Errorf("the value: %w", err)
		}
	}
	if !isNull(when) {
		if r.Time, err = parseStrictTime(when); err != nil {
			return r, err
		}
	}
	if !isNull(headers) {
		r.Headers, err = parseHeaders(s, headers)
	}
	return r, err
}

// parseHeaders reads an object of names and texts, or an array of objects with a "key" and a "value".
func parseHeaders(s *splitter, json []byte) (headers []Header, err error) {
	if json[0] != '{' && json[0] != '[' {
		return nil, errors.New(`"headers" is an object, such as {"source":"web"}`)
	}
	err = s.split(json, func(name, value []byte) error {
		h := Record{Key: name}
		var err error
		if json[0] == '[' {
			h, err = parseHeader(value)
		} else if !isNull(value) {
			h.Value, err = display.ParseKey(schema.Format{}, value, display.Plain)
		}
		headers = append(headers, Header{string(h.Key), h.Value})
		return err
	})
	return headers, err
}

var headerFormats = schema.Topic{Value: schema.Opaque(schema.SerdeString)}

func parseHeader(json []byte) (Record, error) {
	h, err := parseEnvelope(new(splitter), json, headerFormats)
	if err != nil || h.Key == nil || h.Headers != nil {
		return h, fmt.Errorf(`the header %.60s is not an object with a "key" and a "value" that are strings`, json)
	}
	return h, nil
}

// AppendRow appends the line that shows a table's row.
func AppendRow(dst []byte, topic schema.Topic, key, value []byte) []byte {
	return append(appendPair(dst, topic, key, value), "}\n"...)
}

// AppendRecord appends the line that shows a record, which [Read] reads back as [Envelopes].
func AppendRecord(dst []byte, topic schema.Topic, r Record, partition int, offset int64) []byte {
	dst = appendPair(dst, topic, r.Key, r.Value)
	dst = strconv.AppendInt(append(dst, `,"time":`...), r.Time.UnixMilli(), 10)
	if len(r.Headers) > 0 {
		dst = appendHeaders(append(dst, `,"headers":`...), r.Headers)
	}
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), offset, 10)
	return append(dst, "}\n"...)
}

// appendPair opens an object, and appends a key and a value.
func appendPair(dst []byte, topic schema.Topic, key, value []byte) []byte {
	dst = appendMember(append(dst, '{'), "key", display.Key, topic.Key, key)
	return appendMember(append(dst, ','), "value", display.Value, topic.Value, value)
}

func appendMember(dst []byte, name string, show func([]byte, schema.Format, []byte) ([]byte, display.Mark), f schema.Format, data []byte) []byte {
	dst = append(append(append(dst, '"'), name...), `":`...)
	if data == nil {
		return append(dst, "null"...)
	}
	dst, mark := show(dst, f, data)
	if mark != display.Plain {
		dst = fmt.Appendf(dst, `,"%s_format":"%s"`, name, mark)
	}
	return dst
}

// appendHeaders appends an object where that loses nothing, and otherwise an array.
func appendHeaders(dst []byte, headers []Header) []byte {
	brackets := "{}"
	for i, h := range headers {
		repeated := slices.ContainsFunc(headers[:i], func(other Header) bool { return other.Name == h.Name })
		if repeated || !utf8.ValidString(h.Name) || !utf8.Valid(h.Value) {
			brackets = "[]"
			break
		}
	}
	separator := brackets[0]
	for _, h := range headers {
		dst, separator = append(dst, separator), ','
		if brackets == "[]" {
			dst = append(appendPair(dst, headerFormats, []byte(h.Name), h.Value), '}')
			continue
		}
		dst = append(quote(dst, h.Name), ':')
		if h.Value == nil {
			dst = append(dst, "null"...)
		} else {
			dst = quote(dst, string(h.Value))
		}
	}
	return append(dst, brackets[1])
}

// quote appends UTF-8 text as a JSON string.
func quote(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}
