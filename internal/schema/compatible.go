package schema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const (
	valueRemedy = "undo the change, keep the old type as the first version of a serde.Versioned, or use a new name to start afresh"
	keyRemedy   = "stored rows could no longer be found: undo the change, or use a new name to start afresh"
)

// Compatible reports whether values stored in one format read correctly in
// another. Fields may be added, and a value may become optional. So may
// versions be added, and dropped again unless the stored format writes them.
func Compatible(stored, now Format) error {
	was, is := stored.versions(), now.versions()
	if stored.Writes > len(is) {
		return fmt.Errorf("values are stored in version %d, and this program reads up to version %d: "+
			"roll back to a program that has that version, where Stage in place of Upgrade writes the old form again", stored.Writes, len(is))
	}
	if stored.Nullable && !now.Nullable {
		return fmt.Errorf("the serde is no longer nullable: %s", valueRemedy)
	}
	for i := range min(len(was), len(is)) {
		// An ordered struct has no field names to tell an old value from a new one.
		err := comparison{exact: was[i].Serde == SerdeOrdered}.formats(was[i], is[i])
		switch {
		case err == nil:
		case len(is) > 1:
			return fmt.Errorf("version %d: %w: leave that version as it was, and add another", i+1, err)
		default:
			return fmt.Errorf("%w: %s", err, valueRemedy)
		}
	}
	return nil
}

// SameKey reports whether a key has the same bytes in both formats.
func SameKey(stored, now Format) error {
	if err := (comparison{exact: true}).formats(stored.written(), now.written()); err != nil {
		return fmt.Errorf("%w: %s", err, keyRemedy)
	}
	if max(stored.Writes, 1) != max(now.Writes, 1) {
		return fmt.Errorf("the key's version changed: %s", keyRemedy)
	}
	return nil
}

// versions returns f's versions, of which a plain format has one.
func (f Format) versions() []Format {
	if f.Serde == SerdeVersioned {
		return f.Versions
	}
	return []Format{f}
}

func (f Format) written() Format {
	if f.Writes >= 1 && f.Writes <= len(f.Versions) {
		return f.Versions[f.Writes-1]
	}
	return f
}

// A comparison finds the first difference that matters. An exact one also
// minds added and reordered fields.
type comparison struct{ exact bool }

func (c comparison) formats(was, is Format) error {
	switch {
	case was.Serde != is.Serde:
		return fmt.Errorf("the serde was %s and is now %s", was.Serde, is.Serde)
	case was.Inner != nil && is.Inner != nil:
		return c.formats(was.Inner.written(), is.Inner.written())
	}
	return c.shapes(was.Shape, is.Shape, "")
}

func (c comparison) shapes(was, is *Shape, path string) error {
	if was == nil || is == nil {
		return nil
	}
	if was.Kind != is.Kind || was.Bits != is.Bits || !reflect.DeepEqual(was.Len, is.Len) || was.Optional && !is.Optional {
		return fmt.Errorf("%s was %s and is now %s", place(path), was, is)
	}
	if err := (comparison{exact: true}).shapes(was.Key, is.Key, path+"[key]"); err != nil {
		return err
	}
	if err := c.shapes(was.Elem, is.Elem, path+"[]"); err != nil {
		return err
	}
	for i, f := range was.Fields {
		at, path := is.Field(f.Name), path+"."+f.Name
		if at < 0 {
			return fmt.Errorf("%s was removed or renamed", place(path))
		}
		if c.exact && at != i {
			return fmt.Errorf("%s has moved", place(path))
		}
		if err := c.shapes(f.Shape, is.Fields[at].Shape, path); err != nil {
			return err
		}
	}
	if c.exact && len(is.Fields) > len(was.Fields) {
		return fmt.Errorf("%s was added", place(path+"."+is.Fields[len(was.Fields)].Name))
	}
	return nil
}

// Field returns the index of the field with that name, or -1.
func (s *Shape) Field(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

func place(path string) string {
	if path == "" {
		return "the type"
	}
	return "field " + strings.TrimPrefix(path, ".")
}

// Readable refuses a serde of another kind than the topic's writer uses. A
// reader may leave fields out, and may take anything as text or bytes.
func Readable(stored, now Topic) error {
	differs := func(stored, now Format) bool {
		return stored.Serde != now.Serde && !slices.Contains([]string{SerdeBytes, SerdeString, SerdeCustom}, now.Serde)
	}
	if err := SameKey(stored.Key, now.Key); err != nil && differs(stored.Key, now.Key) {
		return fmt.Errorf("keys: %w", err)
	}
	if err := Compatible(stored.Value, now.Value); err != nil && differs(stored.Value, now.Value) {
		return fmt.Errorf("values: %w", err)
	}
	return nil
}
