package cluster

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"
)

// logLevels puts each of franz-go's levels one lower in slog. It warns of every
// failed try, while weir tries again, and itself warns of what lasts.
var logLevels = [...]slog.Level{
	kgo.LogLevelError: slog.LevelWarn,
	kgo.LogLevelWarn:  slog.LevelInfo,
	kgo.LogLevelInfo:  slog.LevelDebug,
	kgo.LogLevelDebug: slog.LevelDebug - 4,
}

// LogTo is the option that gives franz-go's messages to slog.
func LogTo(l *slog.Logger) kgo.Opt { return kgo.WithLogger(logger{l.With("from", "franz-go")}) }

type logger struct{ slog *slog.Logger }

func (l logger) Level() kgo.LogLevel {
	level := kgo.LogLevelDebug
	for level > kgo.LogLevelNone && !l.slog.Enabled(context.Background(), logLevels[level]) {
		level--
	}
	return level
}

func (l logger) Log(level kgo.LogLevel, message string, pairs ...any) {
	l.slog.Log(context.Background(), logLevels[level], message, pairs...)
}
