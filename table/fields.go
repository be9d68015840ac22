package table

import (
	"fmt"
	"reflect"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// encodeFields returns the bytes that begin every key with the fields of prefix.
func encodeFields[K, P any](keys serde.Serde[K], prefix P) ([]byte, error) {
	if name := schema.Of(keys).Serde; name != schema.SerdeOrdered {
		return nil, fmt.Errorf("a prefix of fields needs keys in serde.Ordered, and these are in %s", name)
	}
	if key, p := reflect.TypeFor[K](), reflect.TypeFor[P](); !begins(key, p) {
		return nil, fmt.Errorf("%v is no prefix of the key, %v: give a struct with the key's first fields", p, key)
	}
	return serde.Ordered[P]().Append(nil, prefix)
}

func begins(key, prefix reflect.Type) bool {
	if key.Kind() != reflect.Struct || prefix.Kind() != reflect.Struct || prefix.NumField() > key.NumField() {
		return false
	}
	for i := range prefix.NumField() {
		if prefix.Field(i).Type != key.Field(i).Type {
			return false
		}
	}
	return true
}
