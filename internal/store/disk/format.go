package disk

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/formats"
)

// formatPrefix, and the version, name an empty file. Being in the name, the
// version cannot be torn, and no flipped bit turns damage into a refusal.
const formatPrefix = "format-"

// checkFormat refuses a folder that a newer weir has written. It reports
// whether the folder has this version's mark.
func (d *Disk) checkFormat() (marked bool, err error) {
	names, err := d.FS.List(d.Dir)
	if err != nil {
		return false, d.Fail(err)
	}
	for _, name := range names {
		if digits, ok := strings.CutPrefix(name, formatPrefix); ok {
			version, _ := strconv.Atoi(digits)
			if err := formats.Check("the local state in "+d.Dir, version, formats.State); err != nil {
				return false, fmt.Errorf("%w, or delete that folder to have it restored from the changelogs", err)
			}
		}
	}
	return slices.Contains(names, formatMark), nil
}

var formatMark = formatPrefix + strconv.Itoa(formats.State)

// claim takes the folder's lock, and marks its format.
func (d *Disk) claim() error {
	if _, err := d.checkFormat(); err != nil { // before a lock file is made
		return err
	}
	lock, err := d.FS.Lock(d.path("LOCK"))
	if err != nil {
		return fmt.Errorf("local state in %s: %w: each process needs a state folder of its own", d.Dir, err)
	}
	marked, err := d.checkFormat() // the lock's last holder may have changed it
	if err == nil && !marked {
		err = d.files.change(d.writeFormatMark)
	}
	if err != nil {
		_ = lock.Close()
		return err
	}
	d.lock = lock
	return nil
}

// writeFormatMark syncs nothing: a folder with no mark has format 1.
func (d *Disk) writeFormatMark() error {
	f, err := d.FS.Create(d.path(formatMark))
	if err != nil {
		return err
	}
	return f.Close()
}
