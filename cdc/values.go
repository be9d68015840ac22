package cdc

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// A Decimal is a number exactly as its source printed it, such as "1.50", or
// one of "NaN", "Infinity" and "-Infinity". It is empty for NULL.
type Decimal string

// maxScale bounds the power of ten in [Decimal.Units]. It is PostgreSQL's limit
// on the digits after the point.
const maxScale = 16383

// Rat returns the number, or false if d is NULL or not finite.
func (d Decimal) Rat() (*big.Rat, bool) {
	if !d.finite() {
		return nil, false
	}
	return new(big.Rat).SetString(string(d))
}

func (d Decimal) finite() bool {
	v := jsontext.Value(d)
	return v.Kind() == '0' && v.IsValid()
}

// Units returns the number in units of its scale'th digit after the point:
// Units(2) gives cents. It reports false unless an int64 holds that exactly.
func (d Decimal) Units(scale int) (int64, bool) {
	r, ok := d.Rat()
	if !ok || scale < 0 || scale > maxScale {
		return 0, false
	}
	r.Mul(r, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
	if !r.IsInt() || !r.Num().IsInt64() {
		return 0, false
	}
	return r.Num().Int64(), true
}

// MarshalJSON writes a number where JSON has one.
func (d Decimal) MarshalJSON() ([]byte, error) {
	switch {
	case d == "":
		return []byte("null"), nil
	case d.finite():
		return []byte(d), nil
	case isSpecial(string(d)):
		return []byte(`"` + d + `"`), nil
	}
	return nil, fmt.Errorf("%.100q is not a number", string(d))
}

// UnmarshalJSON reads a number, bare or in a string.
func (d *Decimal) UnmarshalJSON(data []byte) error {
	switch text := Decimal(strings.Trim(string(data), `"`)); {
	case string(data) == "null":
		*d = ""
	case text.finite() || isSpecial(string(text)):
		*d = text
	case debeziumSpecials[text] != "":
		*d = debeziumSpecials[text]
	default:
		return fmt.Errorf("%.100s is not a number", data)
	}
	return nil
}

// debeziumSpecials are the spellings of decimal.handling.mode=string.
var debeziumSpecials = map[Decimal]Decimal{"NAN": "NaN", "POSITIVE_INFINITY": "Infinity", "NEGATIVE_INFINITY": "-Infinity"}

func isSpecial(text string) bool { return text == "NaN" || text == "Infinity" || text == "-Infinity" }

// encoding writes values as a copy has them.
var encoding = json.JoinOptions(
	pgtext.Lenient,
	json.Deterministic(true),
	json.FormatNilSliceAsNull(true),
	json.FormatNilMapAsNull(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(encodeTime),
		json.MarshalToFunc(encodeFloat[float64]),
		json.MarshalToFunc(encodeFloat[float32]),
	)),
)

// decoding reads the values of a copy. Each function below leaves what it has
// no rule for to package json, by returning errors.ErrUnsupported.
var decoding = json.JoinOptions(
	pgtext.Lenient,
	json.MatchCaseInsensitiveNames(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(decodeTime),
		json.UnmarshalFromFunc(decodeFloat[float64]),
		json.UnmarshalFromFunc(decodeFloat[float32]),
		json.UnmarshalFromFunc(decodeAny),
	)),
)

func encodeTime(e *jsontext.Encoder, t time.Time) error {
	return e.WriteToken(jsontext.String(t.UTC().Format(time.RFC3339Nano)))
}

func decodeTime(d *jsontext.Decoder, t *time.Time) error {
	if d.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	text, layout := token.String(), "2006-01-02T15:04:05"
	switch {
	case len(text) == len(time.DateOnly):
		layout = time.DateOnly
	case len(text) > len(layout) && strings.ContainsAny(text[len(layout):], "Z+-"):
		layout = time.RFC3339
	}
	if *t, err = time.Parse(layout, text); err != nil {
		return fmt.Errorf("%.100q is no date or timestamp in the years 0 to 9999: read the column as a string", text)
	}
	return nil
}

func encodeFloat[F float32 | float64](e *jsontext.Encoder, f F) error {
	if x := float64(f); math.IsNaN(x) || math.IsInf(x, 0) {
		return e.WriteToken(jsontext.Float(x)) // as a string
	}
	return errors.ErrUnsupported
}

func decodeFloat[F float32 | float64](d *jsontext.Decoder, f *F) error {
	if d.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	x, err := strconv.ParseFloat(token.String(), 64)
	*f = F(x)
	return err
}

func decodeAny(d *jsontext.Decoder, v *any) error {
	if d.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	number, err := d.ReadValue()
	*v = jsonv1.Number(number)
	return err
}
