package changelog

import (
	"context"
	"errors"

	"github.com/weir/weir/changelog/internal/cleaning"
	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

// cleaned is an embedded log with its cleaner.
type cleaned struct {
	driver.Driver
	cleaner *cleaning.Cleaner
}

func (c *cleaned) Unwrap() driver.Driver { return c.Driver }

// Outlines serves the console's picture of a topic.
func (c *cleaned) Outlines(ctx context.Context, topic string) ([][]segment.Outline, error) {
	return c.cleaner.Outlines(ctx, topic)
}

// startCleaning makes a Log of an open driver, which it closes on failure.
func startCleaning(d *embedded.Log, o core.Options) (*Log, error) {
	wrapper := &cleaned{Driver: d}
	log := core.New(wrapper, o)
	c, err := cleaning.New(d, localState{log}, log.Telemetry(), o)
	if err == nil {
		wrapper.cleaner = c
		_, err = log.Attach("the cleaner", c.Close)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	log.Observe("the compactor's metrics", func() (func() error, error) { return log.Telemetry().ObserveCompactor(o.Clock, c.Levels) })
	if o.ReadOnly {
		return (*Log)(log), nil
	}
	// The log must open all the same, or the damage that stops an erasure could
	// never be salvaged.
	if err := c.FinishErasures(context.Background()); err != nil {
		o.Logger.Error("an erasure is unfinished, and erased values may be on the disk: mend the cause, and erase again", "error", err)
	}
	if !o.ManualCleaning {
		c.Background()
	}
	return (*Log)(log), nil
}

// localState gives the cleaner the log's store.
type localState struct{ log *core.Log }

func (s localState) Erase(ctx context.Context, topic driver.Topic) error {
	st, err := s.log.Store()
	if err != nil {
		return err
	}
	return st.Erase(ctx, topic)
}

func (s localState) Nudge() {
	if st := s.log.OpenedStore(); st != nil {
		st.Nudge()
	}
}
