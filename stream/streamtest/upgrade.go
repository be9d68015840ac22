package streamtest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weir/weir/stream"
)

// CheckUpgrade fails the test if the topology, started with these options, could
// not take over from the one that a committed file describes. It also fails if
// the file is missing or out of date, so that the file keeps up.
//
// With WEIR_UPDATE=1 in the environment it writes the file, if the upgrade is sound.
func CheckUpgrade(t T, b *stream.Builder, file string, opts ...stream.AppOption) {
	t.Helper()
	if err := checkUpgrade(b, file, opts); err != nil {
		t.Fatal(fmt.Errorf("%s: %w", file, err))
	}
}

func checkUpgrade(b *stream.Builder, file string, opts []stream.AppOption) error {
	description, err := b.Describe()
	if err != nil {
		return err
	}
	deployed, err := os.ReadFile(file)
	if err == nil {
		err = b.CheckUpgrade(deployed, opts...)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	now := description.JSON()
	bare := func(text []byte) []byte {
		return bytes.Join(bytes.Fields(bytes.TrimPrefix(text, []byte("\ufeff"))), nil)
	}
	switch {
	case bytes.Equal(bare(deployed), bare(now)):
		return nil
	case os.Getenv("WEIR_UPDATE") != "1":
		return errors.New("the upgrade is sound, and this file does not describe it yet: run the test with WEIR_UPDATE=1, and commit the file")
	}
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, now, 0o666))
}
