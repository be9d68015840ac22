package schema

// A Nuller is a serde that writes some values as null.
type Nuller[T any] interface{ Null(v T) bool }

// Encode returns the bytes of v in a serde.Serde[T]: nil for a null, and only then.
func Encode[T any](s interface {
	Append([]byte, T) ([]byte, error)
}, v T) ([]byte, error) {
	if n, ok := s.(Nuller[T]); ok && n.Null(v) {
		return nil, nil
	}
	data, err := s.Append(nil, v)
	if data == nil {
		data = []byte{}
	}
	return data, err
}
