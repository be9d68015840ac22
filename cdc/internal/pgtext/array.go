package pgtext

import "bytes"

// maxDimensions is PostgreSQL's own limit.
const maxDimensions = 6

// appendArray converts `{a,NULL,"b c"}`, `{{a},{b}}` or `[0:1]={a,b}`.
func (t *Type) appendArray(dst, text []byte) []byte {
	if len(text) > 0 && text[0] == '[' {
		_, text, _ = bytes.Cut(text, []byte("="))
	}
	dst, rest := t.appendDimension(dst, text, 1)
	if len(rest) > 0 {
		return nil
	}
	return dst
}

func (t *Type) appendDimension(dst, text []byte, depth int) (out, rest []byte) {
	if len(text) < 2 || text[0] != '{' || depth > maxDimensions {
		return nil, nil
	}
	if text[1] == '}' {
		return append(dst, "[]"...), text[2:]
	}
	for dst = append(dst, '['); len(text) > 1; dst = append(dst, ',') {
		dst, text = t.appendElement(dst, text[1:], depth)
		if dst == nil || len(text) == 0 {
			break
		}
		if text[0] == '}' {
			return append(dst, ']'), text[1:]
		}
	}
	return nil, nil
}

func (t *Type) appendElement(dst, text []byte, depth int) (out, rest []byte) {
	switch text[0] {
	case '{':
		return t.appendDimension(dst, text, depth+1)
	case '"':
		element, rest, ok := unquote(text)
		if !ok {
			return nil, nil
		}
		return t.Element.Append(dst, element), rest
	}
	n := 0
	for n < len(text) && text[n] != t.Delimiter && text[n] != '}' {
		n++
	}
	if string(text[:n]) == "NULL" { // the text NULL comes in quotes
		return append(dst, "null"...), text[n:]
	}
	return t.Element.Append(dst, text[:n]), text[n:]
}

// appendHstore converts `"a"=>"1", "b"=>NULL`.
func appendHstore(dst, text []byte) []byte {
	dst = append(dst, '{')
	for first := true; len(text) > 0; first = false {
		if !first {
			dst, text = append(dst, ','), bytes.TrimPrefix(text, []byte(", "))
		}
		key, rest, ok := unquote(text)
		if !ok {
			return nil
		}
		dst, rest = append(AppendString(dst, key), ':'), bytes.TrimPrefix(rest, []byte("=>"))
		if text, ok = bytes.CutPrefix(rest, []byte("NULL")); ok {
			dst = append(dst, "null"...)
			continue
		}
		var value []byte
		if value, text, ok = unquote(rest); !ok {
			return nil
		}
		dst = AppendString(dst, value)
	}
	return append(dst, '}')
}

// unquote reads text in double quotes, where a backslash escapes the next byte.
func unquote(text []byte) (content, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, nil, false
	}
	text = text[1:]
	for {
		i := bytes.IndexAny(text, `"\`)
		switch {
		case i < 0 || text[i] == '\\' && i+1 == len(text):
			return nil, nil, false
		case text[i] == '\\':
			content, text = append(append(content, text[:i]...), text[i+1]), text[i+2:]
		case content == nil:
			return text[:i], text[i+1:], true
		default:
			return append(content, text[:i]...), text[i+1:], true
		}
	}
}
