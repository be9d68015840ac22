package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/expiry"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// An owner is a Table without its types.
type owner struct {
	lifetime
	log    *core.Log
	topic  driver.Topic
	source *view.Source
	writer *commit.Writer
}

func openOwner(ctx context.Context, log *core.Log, name string, formats schema.Topic, options []Option) (*owner, error) {
	c, err := configure(options)
	switch {
	case err != nil:
		return nil, err
	case c.noCursor:
		return nil, errors.New("the option NoCursor is for Follow")
	case log.Driver().Traits().ReadOnly:
		return nil, fmt.Errorf("%w: use Follow", driver.ErrReadOnly)
	}
	o := &owner{log: log}
	ctx, opened, err := o.begin(ctx, log, fmt.Sprintf("table %q", name), o.close)
	if err != nil {
		return nil, err
	}
	err = o.open(ctx, name, formats, c)
	if opened(); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *owner) open(ctx context.Context, name string, formats schema.Topic, c config) (err error) {
	if o.topic, err = o.log.Ensure(ctx, name, c.partitions, driver.Changelog, c.settings); err != nil {
		return err
	}
	if o.topic.Partitions > 1 {
		formats.Note = c.placement
	}
	if err := o.checkFormats(ctx, formats); err != nil {
		return err
	}
	for setting, value := range c.settings {
		if o.topic.Config[setting] != value {
			if err := o.log.Driver().AlterTopic(ctx, name, c.settings); err != nil {
				return err
			}
			break
		}
	}
	o.source = view.NewSource(c.source(o.topic, o.log.Clock()))
	progress := c.reporter(name)
	o.writer, err = commit.Open(ctx, o.log, commit.Config{
		ID: "_weir_table_" + name, Tables: []commit.Table{{Topic: o.topic, Source: o.source}}, Progress: progress.reach,
	})
	if err != nil {
		return err
	}
	progress.finish()
	// Only now, so that an opening which fails leaves the running writer's formats.
	if err := o.log.Describe(ctx, name, formats); err != nil {
		return err
	}
	o.hide = o.log.Views().Add(view.Open{Source: o.source, Formats: formats, Write: o.write})
	if c.ttl > 0 {
		sweep := expiry.Sweep{Log: o.log, Writer: o.writer, Topic: o.topic, Age: c.ttl, Check: expiry.Rows(0)}
		o.work.Go(func() { sweep.Run(o.ctx) })
	}
	return nil
}

// checkFormats refuses formats that would misread or misplace the stored rows.
func (o *owner) checkFormats(ctx context.Context, now schema.Topic) error {
	stored, ok, err := o.log.Description(ctx, o.topic.Name)
	if !ok {
		return err
	}
	if err := schema.SameKey(stored.Key, now.Key); err != nil {
		return fmt.Errorf("keys: %w", err)
	}
	if err := schema.Compatible(stored.Value, now.Value); err != nil {
		return fmt.Errorf("values: %w", err)
	}
	if o.topic.Partitions > 1 && stored.Note != now.Note {
		const whole = "partitioned by the whole key"
		return fmt.Errorf("it is %s, and now would be %s, so rows could not be found: undo the change, or use a new name",
			cmp.Or(stored.Note, whole), cmp.Or(now.Note, whole))
	}
	return nil
}

func (o *owner) do(ctx context.Context, f func(*commit.Tx) error) error {
	return o.source.Wrap(o.writer.Do(ctx, f))
}

// write commits rows that come as bytes, with their own times.
func (o *owner) write(ctx context.Context, rows []store.Row) error {
	return o.do(ctx, func(tx *commit.Tx) (err error) {
		for _, row := range rows {
			if tx.Time = row.Time; row.Value == nil {
				err = tx.Delete(0, row.Key)
			} else {
				err = tx.Put(0, row.Key, row.Value)
			}
		}
		return err // the first stays
	})
}

func (o *owner) erase(ctx context.Context, keys [][]byte) error {
	if err := o.writer.Err(); err != nil {
		return o.source.Wrap(err)
	}
	return o.source.Wrap((*changelog.Log)(o.log).Erase(ctx, o.topic.Name, keys...))
}

func (o *owner) wait(ctx context.Context) error {
	select {
	case <-o.writer.Done():
		return o.failure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *owner) failure() error { return o.source.Wrap(unlessClosed(o.writer.Err())) }

func (o *owner) close() {
	o.end(func() {
		if o.writer != nil {
			o.writer.Close()
		}
	})
}
