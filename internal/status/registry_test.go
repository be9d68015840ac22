package status

import (
	"errors"
	"slices"
	"testing"
)

func TestALaterReporterReplacesOneOfItsName(t *testing.T) {
	var r Registry
	app := func(name string, h Health) func(*Snapshot) {
		return func(s *Snapshot) { s.Apps = append(s.Apps, App{Name: name, Health: h}) }
	}
	removeFailed := r.Add("shop", app("shop", HealthOf(Running, errors.New("no disk"))))
	r.Add("bank", app("bank", HealthOf(Restoring, nil)))
	if got, want := r.Snapshot().Unready(), []string{`app "bank": restoring`, `app "shop": no disk`}; !slices.Equal(got, want) {
		t.Errorf("unready: %q, want %q", got, want)
	}
	if got, want := r.Snapshot().Failures(), []string{`app "shop": no disk`}; !slices.Equal(got, want) {
		t.Errorf("failures: %q, want %q", got, want)
	}

	remove := r.Add("shop", app("shop", HealthOf(Running, nil)))
	removeFailed()
	if s := r.Snapshot(); len(s.Apps) != 2 || s.Failures() != nil {
		t.Errorf("after a restart: %+v", s)
	}
	remove()
	if s := r.Snapshot(); len(s.Apps) != 1 {
		t.Errorf("after removal: %+v", s)
	}
}
