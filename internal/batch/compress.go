package batch

import "fmt"

// body returns the batch's records, decompressed.
func (b Batch) body() ([]byte, error) {
	if codec := b.attributes() & codecMask; codec != 0 {
		return nil, fmt.Errorf("%w: unknown codec %d", ErrDamaged, codec)
	}
	return b[HeaderSize:], nil
}
