package events

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// These limits are above what any of PostgreSQL's columns can hold, and keep a
// short event from making a long row.
const (
	maxScale        = 16383
	maxDecimalBytes = 64 << 10
	maxPaddedBits   = 1 << 16
)

// decode returns a value as a copy has it.
func (s *schema) decode(v value) (value, error) {
	if s == nil || v.null() {
		return v, nil
	}
	switch s.Name {
	case "org.apache.kafka.connect.data.Decimal":
		return decimal(v, value(s.parameter("scale")))
	case "io.debezium.data.VariableScaleDecimal":
		if o := v.object(); o != nil {
			return decimal(o.get("value"), o.get("scale"))
		}
		return decimal(v, nil)
	case "io.debezium.data.Json":
		if v.is('"') {
			return (&pgtext.Type{Kind: pgtext.JSON}).Append(nil, v.text()), nil
		}
	case "io.debezium.data.Bits":
		return bits(v, value(s.parameter("length")))
	}
	if format := clocks[s.Name]; format != nil {
		text, err := format(v)
		return pgtext.AppendString(nil, []byte(text)), err
	}
	switch {
	case s.Type == "float" || s.Type == "float32":
		return float(v, 6), nil
	case s.Type == "double" || s.Type == "float64":
		return float(v, 15), nil
	case s.Type == "string" && slices.Contains([]string{"NUMERIC", "DECIMAL", "MONEY"}, s.parameter("__debezium.source.column.type")):
		return decimalText(v), nil
	case v.is('[') && s.Items != nil:
		return s.Items.decodeEach(v)
	case v.is('{'):
		o := v.object()
		err := s.decodeMembers(o)
		return o.append(nil), err
	}
	return v, nil
}

func (s *schema) decodeEach(array value) (value, error) {
	out := value("[")
	for element := range array.parts() {
		element, err := s.decode(element)
		if err != nil {
			return nil, err
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(out, element...)
	}
	return append(out, ']'), nil
}

// decodeMembers decodes a struct or a map in place.
func (s *schema) decodeMembers(o object) (err error) {
	for i := 0; s != nil && i < len(o); i++ {
		inner := s.Values
		if inner == nil {
			inner = s.byField[string(o[i].name)]
		}
		if o[i].value, err = inner.decode(o[i].value); err != nil {
			return fmt.Errorf("column %q: %w", o[i].name, err)
		}
	}
	return nil
}

func unbase64(v value) ([]byte, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, v.text())
	if err != nil || !v.is('"') {
		return nil, fmt.Errorf("%.60s is not base64", v)
	}
	return data, nil
}

// decimal reads an unscaled integer in big-endian two's complement. Under
// decimal.format=NUMERIC it is a number already.
func decimal(v, scaleText value) (value, error) {
	if len(v) > 0 && (v[0] == '-' || v[0]-'0' <= 9) {
		return v, nil
	}
	scale, ok := scaleText.integer()
	if !ok || scale < -maxScale || scale > maxScale {
		return nil, fmt.Errorf("the decimal's scale is %.20q, and must be a number from -%d to %[2]d", scaleText, maxScale)
	}
	data, err := unbase64(v)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 || len(data) > maxDecimalBytes {
		return nil, fmt.Errorf("the decimal has %d bytes, and must have from 1 to %d", len(data), maxDecimalBytes)
	}
	n, sign := new(big.Int).SetBytes(data), ""
	if data[0] >= 0x80 {
		n, sign = n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))), n), "-"
	}
	digits := n.String()
	switch {
	case scale > 0:
		digits = strings.Repeat("0", max(0, int(scale)+1-len(digits))) + digits
		point := len(digits) - int(scale)
		digits = digits[:point] + "." + digits[point:]
	case n.Sign() != 0:
		digits += strings.Repeat("0", int(-scale))
	}
	return value(sign + digits), nil
}

// decimalText reads what decimal.handling.mode=string writes.
func decimalText(v value) value {
	switch string(v) {
	case `"NAN"`:
		return value(`"NaN"`)
	case `"POSITIVE_INFINITY"`:
		return value(`"Infinity"`)
	case `"NEGATIVE_INFINITY"`:
		return value(`"-Infinity"`)
	}
	return (&pgtext.Type{Kind: pgtext.Number}).Append(nil, v.text())
}

// float turns Java's 5.0 and 1.0E10 into what PostgreSQL prints, which has an
// exponent from a number of digits on.
func float(v value, digits int) value {
	f, err := strconv.ParseFloat(string(v), 64)
	if err != nil || !bytes.HasSuffix(v, []byte(".0")) && !bytes.ContainsRune(v, 'E') && math.Abs(f) < math.Pow10(digits) {
		return v
	}
	if size := math.Abs(f); size != 0 && size < 1e-4 || size >= math.Pow10(digits) {
		return strconv.AppendFloat(nil, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(nil, f, 'f', -1, 64)
}

// bits reads a little-endian number, which has lost its leading zeros.
func bits(v, lengthText value) (value, error) {
	data, err := unbase64(v)
	if err != nil {
		return nil, err
	}
	slices.Reverse(data)
	digits := new(big.Int).SetBytes(data).Text(2)
	if length, _ := lengthText.integer(); int64(len(digits)) < length && length <= maxPaddedBits {
		digits = strings.Repeat("0", int(length)-len(digits)) + digits
	}
	return value(`"` + digits + `"`), nil
}
