// Package logs holds the daemon's log lines until a reply carries them to a shim, so that
// Salt's own logging decides their format and destination. It writes no file.
package logs

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/bridge"
)

const maxQueuedLines = 1000

// Log is the daemon's.
type Log struct {
	*slog.Logger
	queue  queue
	warned *lru.Cache[string, struct{}]
}

// New returns an empty Log.
func New() *Log {
	l := &Log{}
	l.Logger = slog.New(&l.queue)
	l.warned, _ = lru.New[string, struct{}](1024) // New fails only for a size below one
	return l
}

// WarnOnce logs a warning unless it was logged lately.
func (l *Log) WarnOnce(message string) {
	if seen, _ := l.warned.ContainsOrAdd(message, struct{}{}); !seen {
		l.Warn(message)
	}
}

// queue is a slog.Handler that keeps only level and message.
type queue struct {
	mu      sync.Mutex
	lines   []bridge.LogLine
	dropped int
}

func (q *queue) Enabled(context.Context, slog.Level) bool { return true }

func (q *queue) WithAttrs([]slog.Attr) slog.Handler { return q }

func (q *queue) WithGroup(string) slog.Handler { return q }

func (q *queue) Handle(_ context.Context, record slog.Record) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == maxQueuedLines {
		q.lines = q.lines[1:]
		q.dropped++
	}
	q.lines = append(q.lines, bridge.LogLine{Level: record.Level.String(), Message: bridge.Printable(record.Message)})
	return nil
}

// Drain hands out each line once.
func (l *Log) Drain() []bridge.LogLine {
	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	lines := q.lines
	if q.dropped > 0 {
		lines = append(lines, bridge.LogLine{
			Level:   slog.LevelWarn.String(),
			Message: fmt.Sprintf("%d earlier log lines were dropped", q.dropped),
		})
	}
	q.lines, q.dropped = nil, 0
	return lines
}
