package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"gitsnap/bridge"
)

const maxQueuedLines = 1000

// logQueue is a slog.Handler that holds lines until a reply carries them to a
// shim, so that Salt's own logging decides their format and destination. It
// keeps only level and message.
type logQueue struct {
	mu      sync.Mutex
	lines   []bridge.LogLine
	dropped int
}

func (q *logQueue) Enabled(context.Context, slog.Level) bool { return true }

func (q *logQueue) WithAttrs([]slog.Attr) slog.Handler { return q }

func (q *logQueue) WithGroup(string) slog.Handler { return q }

func (q *logQueue) Handle(_ context.Context, record slog.Record) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == maxQueuedLines {
		q.lines = q.lines[1:]
		q.dropped++
	}
	q.lines = append(q.lines, bridge.LogLine{Level: record.Level.String(), Message: bridge.Printable(record.Message)})
	return nil
}

func (q *logQueue) drain() []bridge.LogLine {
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
