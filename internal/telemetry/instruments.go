package telemetry

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
	nometrics "go.opentelemetry.io/otel/metric/noop"
)

// events are the instruments that are told as things happen, so that their
// counts outlive the app that made them.
type events struct {
	consumed, sent                    metric.Int64Counter
	null, late, skipped, deadLettered metric.Int64Counter
	rebalances, restored              metric.Int64Counter
	read, written, failures           metric.Int64Counter
	commitTime, passTime              metric.Float64Histogram
}

func (m *maker) events() events {
	return events{
		consumed:   m.counter("messaging.client.consumed.messages", "{message}", "Number of messages that were delivered to the application."),
		sent:       m.counter("messaging.client.sent.messages", "{message}", "Number of messages producer attempted to send to the broker."),
		commitTime: m.seconds("messaging.client.operation.duration", "Duration of messaging operation initiated by a producer or consumer client.", commitBuckets),

		null:         m.counter("weir.records.null", "{record}", "Records that a stream passed over for having no value."),
		late:         m.counter("weir.records.late", "{record}", "Records that came too late for a window or a versioned table."),
		skipped:      m.counter("weir.records.skipped", "{record}", "Bad records that were passed over."),
		deadLettered: m.counter("weir.records.dead_lettered", "{record}", "Bad records that went to the dead-letter topic."),
		rebalances:   m.counter("weir.app.rebalances", "{rebalance}", "Assignments that changed an app's tasks in this process."),
		restored:     m.counter("weir.restore.offsets", "{offset}", "Changelog offsets that restores have passed."),

		passTime: m.seconds("weir.compactor.pass.duration", "How long a compaction pass took.", passBuckets),
		read:     m.counter("weir.compactor.read", "By", "Bytes that the compactor has read."),
		written:  m.counter("weir.compactor.written", "By", "Bytes that the compactor has written."),
		failures: m.counter("weir.compactor.failures", "{failure}", "Attempts to clean a partition that failed."),
	}
}

// The conventions' buckets start at 5 ms, which is a slow commit on a local disk.
var (
	commitBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .075, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10}
	passBuckets   = []float64{.01, .1, 1, 10, 60, 600}
)

// levels are the instruments that are read when metrics are collected.
type levels struct {
	appState, tasks, lag, eventLag                 metric.Float64Observable
	rows, bytes, hits, misses, progress            metric.Float64Observable
	copyState, copyLag, copyBytes                  metric.Float64Observable
	size, dirtyRatio, age, tombstones, held, stuck metric.Float64Observable

	ofStatus, ofCompactor []metric.Observable
}

func (m *maker) levels() (l levels) {
	l.appState = m.gauge("weir.app.state", "{app}", "1 for the state that an app is in, and 0 for the others.")
	l.tasks = m.gauge("weir.app.tasks", "{task}", "An app's tasks in this process.")
	l.lag = m.gauge("weir.input.lag", "{offset}", "Offsets between a task's committed position and its input's end.")
	l.eventLag = m.gauge("weir.input.event_time_lag", "s", "How far an input's committed event time is behind the clock.")
	l.rows = m.gauge("weir.table.rows", "{row}", "Live rows, at the last count.")
	l.bytes = m.gauge("weir.table.size", "By", "The keys and values of the live rows, at the last count.")
	l.hits = m.total("weir.table.cache.hits", "{read}", "Reads of a row that were answered from memory.")
	l.misses = m.total("weir.table.cache.misses", "{read}", "Reads of a row that went to Pebble.")
	l.progress = m.gauge("weir.restore.progress", "1", "The share of a partition's latest restore that is done.")
	l.copyState = m.gauge("weir.cdc.state", "{copier}", "1 for the state that a copier is in, and 0 for the others.")
	l.copyLag = m.gauge("weir.cdc.lag", "s", "How long a copier has been behind its source.")
	l.copyBytes = m.gauge("weir.cdc.backlog", "By", "The source's log that a copier has yet to pass.")
	l.ofStatus, m.made = m.made, nil

	l.size = m.gauge("weir.partition.size", "By", "The size of a partition's segments.")
	l.dirtyRatio = m.gauge("weir.compactor.dirty_ratio", "1", "Dirty bytes over clean and dirty bytes.")
	l.age = m.gauge("weir.compactor.pass.age", "s", "The time since a partition's last pass ended.")
	l.tombstones = m.gauge("weir.compactor.tombstones", "{record}", "Tombstones in the clean section.")
	l.held = m.gauge("weir.compactor.tombstones.held", "{record}", "Expired tombstones that a cursor or a reader still needs.")
	l.stuck = m.gauge("weir.compactor.failing", "{partition}", "1 if the last attempt to clean a partition failed.")
	l.ofCompactor = m.made
	return l
}

// A maker makes instruments. For one that is refused, it gives one that does nothing.
type maker struct {
	meter metric.Meter
	made  []metric.Observable
	err   error
}

func (m *maker) refused(err error) bool {
	m.err = errors.Join(m.err, err)
	return err != nil
}

func (m *maker) counter(name, unit, about string) metric.Int64Counter {
	c, err := m.meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
	if m.refused(err) {
		return nometrics.Int64Counter{}
	}
	return c
}

func (m *maker) seconds(name, about string, buckets []float64) metric.Float64Histogram {
	h, err := m.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about), metric.WithExplicitBucketBoundaries(buckets...))
	if m.refused(err) {
		return nometrics.Float64Histogram{}
	}
	return h
}

func (m *maker) gauge(name, unit, about string) metric.Float64Observable {
	return m.observable(m.meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about)))
}

func (m *maker) total(name, unit, about string) metric.Float64Observable {
	return m.observable(m.meter.Float64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(about)))
}

func (m *maker) observable(o metric.Float64Observable, err error) metric.Float64Observable {
	if m.refused(err) {
		return nometrics.Float64ObservableGauge{}
	}
	m.made = append(m.made, o)
	return o
}
