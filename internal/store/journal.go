package store

import (
	"bytes"
	"encoding/json"
	"iter"
	"os"
	"time"
)

const (
	// compactAbove is how many outdated lines a journal may hold beyond its live ones.
	compactAbove = 10_000
	// defaultSlack is more than that many lines of a usual length.
	defaultSlack = 8 << 20
)

// Journal keeps a map that changes with every request across a kill of the
// daemon, at the cost of one unsynced write for each change. It is not safe
// for concurrent use.
type Journal[V any] struct {
	// Durability says whether a compaction is synced. A Durable journal is also kept when one fails.
	Durability Durability
	// Slack is how many bytes it may grow beyond twice its compacted size, since lines can be long.
	Slack int

	dir  Dir
	path string
	// file is nil until the first Compact, and after a write has failed.
	file  *os.File
	lines int
	// size is that of the file, and compactedSize what it was after the last Compact.
	size, compactedSize int
}

type journalLine[V any] struct {
	Format int    `json:"f"`
	Key    string `json:"k"`
	Value  *V     `json:"v,omitempty"`
}

// OpenJournal returns what a journal holds, less any line that a crash has torn. Call Compact next.
func OpenJournal[V any](dir Dir, name string) (*Journal[V], map[string]*V) {
	j := &Journal[V]{Slack: defaultSlack, dir: dir, path: dir.join(name)}
	values := map[string]*V{}
	data, _ := os.ReadFile(j.path) // without it, nothing was held
	for text := range bytes.Lines(data) {
		var line journalLine[V]
		switch {
		case json.Unmarshal(text, &line) != nil || line.Format < 1 || line.Format > Format:
		case line.Value == nil:
			delete(values, line.Key)
		default:
			values[line.Key] = line.Value
		}
	}
	return j, values
}

// Put records a key's value, or with nil that it is gone. The next Compact makes up for a failure.
func (j *Journal[V]) Put(key string, value *V) {
	j.lines++
	if j.file == nil {
		return
	}
	line, err := json.Marshal(journalLine[V]{Format, key, value})
	if err == nil {
		j.size += len(line) + 1
		_, err = j.file.Write(append(line, '\n'))
	}
	if err != nil {
		j.Close()
	}
}

// Touch notes that what the journal holds was still true at this time.
func (j *Journal[V]) Touch(now time.Time) { _ = os.Chtimes(j.path, now, now) } // at worst it counts as older

// Touched returns the time of the last Touch or Put.
func (j *Journal[V]) Touched() time.Time {
	if info, err := os.Stat(j.path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// IsEmpty reports whether there is no file, and nothing to write to one.
func (j *Journal[V]) IsEmpty() bool { return j.lines == 0 && j.Touched().IsZero() }

// Compact replaces the journal with the live values, if it is mostly outdated or has missed a write.
func (j *Journal[V]) Compact(count int, live iter.Seq2[string, *V]) error {
	if j.file != nil && j.lines < 2*count+compactAbove && j.size < 2*j.compactedSize+j.Slack {
		return nil
	}
	var content bytes.Buffer
	for key, value := range live {
		if err := json.NewEncoder(&content).Encode(journalLine[V]{Format, key, value}); err != nil {
			return err
		}
	}
	j.Close()
	err := j.dir.WriteBytes(j.path, j.Durability, content.Bytes())
	if err == nil {
		err = os.Chmod(j.path, 0o600)
	}
	if err == nil {
		j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err != nil && j.Durability == Disposable {
		// What it holds is out of date, and a successor must not act on it.
		_ = os.Remove(j.path)
	}
	j.lines, j.size, j.compactedSize = count, content.Len(), content.Len()
	return err
}

// Close stops the recording.
func (j *Journal[V]) Close() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}
