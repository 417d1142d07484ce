// Package tickets is a cache of answers in Salt's own processes. While every reader would get the same
// answer, a client may repeat it without a round trip. It decides no answer itself.
package tickets

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/downloads"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
)

// maxLogSize holds about 150,000 repeats.
const maxLogSize = 8 << 20

// Log is where clients write each repeat. Replay tells Runs and Downloads of it before those decide anything else.
// The log outlasts a kill of the daemon, and the flock on it, which keeps its tickets valid, does not.
type Log struct {
	dir       string
	runs      *runs.Runs
	downloads *downloads.Downloads

	mu sync.Mutex
	// file is nil while no ticket is valid. Its first bytes, up to replayed, have been acted on.
	file     *os.File
	replayed int64
	answers  []Answer
	numbers  map[Answer]int
	issued   map[Revision]terms
}

// Revision is what an answer came from.
type Revision interface {
	// IsNewest must not call the Log.
	IsNewest() bool
	// Tried returns the minions that are in a trial, and so may get other answers.
	Tried() []string
}

// terms are those of all tickets from one revision.
type terms struct {
	name   string
	exempt []string
	// readers has those as downloads know them.
	readers map[string]bool
}

// Answer is what a ticket stands for. That of a list has only an Env and a Revision.
type Answer struct {
	Env  string      `json:"env"`
	Path string      `json:"path"`
	File bridge.File `json:"file"`
	// Revision is empty for a config that tracks no runs. Remote and Commit are for Runs.Use.
	Revision string `json:"generation,omitempty"`
	Remote   string `json:"remote"`
	Commit   string `json:"commit"`
}

// entry is a line that the daemon writes into the log, for a successor.
type entry struct {
	Number   int     `json:"number,omitempty"`
	Answer   *Answer `json:"answer,omitempty"`
	Replayed int64   `json:"replayed,omitempty"`
}

// Open replays what an earlier daemon left in dir.
func Open(dir store.Dir, runs *runs.Runs, downloads *downloads.Downloads) *Log {
	l := &Log{dir: filepath.Join(string(dir), "repeats"), runs: runs, downloads: downloads}
	names, _ := store.List(l.dir) // without it, only what was in flight is lost
	for _, name := range names {
		content, _ := os.ReadFile(filepath.Join(l.dir, name))
		var replayed int64
		for line := range bytes.Lines(content) {
			var e entry
			if line[0] != '{' || json.Unmarshal(line, &e) != nil {
				continue
			}
			replayed = max(replayed, e.Replayed)
			if e.Answer != nil && e.Number == len(l.answers) {
				l.answers = append(l.answers, *e.Answer)
			}
		}
		l.apply(content[min(replayed, int64(len(content))):])
		l.answers = nil
	}
	return l
}

// Recorded removes the logs of an earlier daemon. It follows the first Sweep of Runs and Downloads.
func (l *Log) Recorded() { _ = os.RemoveAll(l.dir) }

// Issue returns nil unless every reader would get this answer.
func (l *Log) Issue(answer Answer, from Revision) *bridge.Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle()
	if !from.IsNewest() {
		return nil
	}
	known, isKnown := l.issued[from]
	if !isKnown {
		exempt, holds := []string(nil), true
		if answer.Revision != "" {
			exempt, holds = l.runs.HoldsOnly(answer.Revision)
		}
		if !holds {
			return nil
		}
		known = terms{answer.Revision, append(exempt, from.Tried()...), map[string]bool{}}
		for _, minion := range known.exempt {
			known.readers[bridge.Repeat{Minion: minion}.Reader()] = true
		}
	}
	number, isIssued := l.numbers[answer]
	if !isIssued {
		number = len(l.answers)
		if !l.downloads.HoldsOnly(answer.Env, answer.Path, &answer.File, known.readers) || l.open() != nil || !l.write(entry{Number: number, Answer: &answer}) {
			return nil
		}
		l.answers, l.numbers[answer] = append(l.answers, answer), number
	}
	l.issued[from] = known
	return &bridge.Ticket{Log: l.file.Name(), Number: number, Exempt: known.exempt}
}

func (l *Log) open() error {
	if l.file != nil {
		return nil
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(l.dir, rand.Text())
	log, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	l.file, l.numbers, l.issued = log, map[Answer]int{}, map[Revision]terms{}
	if err = syscall.Flock(int(log.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		l.revoke()
	}
	return err
}

// write ends the log if it fails, since a successor would misread it.
func (l *Log) write(e entry) bool {
	line, _ := json.Marshal(e) // strings and numbers cannot fail
	_, err := l.file.Write(append(append([]byte("\n"), line...), '\n'))
	if err != nil {
		l.revoke()
	}
	return err == nil
}

// Replay acts on every repeat so far.
func (l *Log) Replay() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil && l.replay() > 0 {
		l.write(entry{Replayed: l.replayed})
	}
}

// Settle revokes all tickets if one is of a revision that is no longer the newest.
func (l *Log) Settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settle()
}

func (l *Log) settle() {
	for from := range l.issued {
		if !from.IsNewest() || l.replayed > maxLogSize {
			l.revoke()
			return
		}
	}
}

// Revoke returns when no ticket can be used any more, and every use has been acted on.
func (l *Log) Revoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoke()
}

func (l *Log) revoke() {
	if l.file == nil {
		return
	}
	// A client that still finds the lock has logged its repeat before this.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	l.replay()
	_ = os.Remove(l.file.Name())
	_ = l.file.Close()
	l.file, l.replayed, l.answers, l.numbers, l.issued = nil, 0, nil, nil, nil
}

// Revisions returns those on which a replay may begin a run.
func (l *Log) Revisions() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, known := range l.issued {
		names = append(names, known.name)
	}
	return names
}

func (l *Log) replay() (count int) {
	size, _ := l.file.Seek(0, io.SeekEnd)
	if size <= l.replayed {
		return 0
	}
	content := make([]byte, size-l.replayed)
	n, _ := l.file.ReadAt(content, l.replayed)
	content = content[:bytes.LastIndexByte(content[:n], '\n')+1] // the rest is still being written
	l.replayed += int64(len(content))
	return l.apply(content)
}

// apply notes each repeat as its request would have been. It skips a torn line, whose client has asked the daemon instead or is dead.
func (l *Log) apply(lines []byte) (count int) {
	l.downloads.Repeated(func(yield func(downloads.Repeat) bool) {
		for line := range strings.Lines(string(lines)) {
			if line[0] == '\n' || line[0] == '{' {
				continue
			}
			repeat, isWhole := bridge.ParseRepeat(line)
			if !isWhole || repeat.Number < 0 || repeat.Number >= int64(len(l.answers)) {
				continue
			}
			count++
			answer, at := &l.answers[repeat.Number], time.Unix(0, repeat.At)
			l.noteInRun(repeat, answer, at)
			key := downloads.Key{Reader: repeat.Reader(), Env: answer.Env, Path: answer.Path, IsShared: true}
			if answer.Path != "" && !yield(downloads.Repeat{Key: key, File: new(answer.File), Offset: repeat.Offset, At: at}) {
				return
			}
		}
	})
	return count
}

func (l *Log) noteInRun(repeat bridge.Repeat, answer *Answer, at time.Time) {
	if repeat.Offset > 0 || answer.Revision == "" {
		l.runs.Touch(repeat.Minion, at)
		return
	}
	l.runs.Note(bridge.Caller{Minion: repeat.Minion, Step: bridge.StepFiles, Clock: repeat.Clock}, answer.Revision, at)
	if answer.Path != "" {
		l.runs.Use(repeat.Minion, answer.Revision, runs.Read{
			Kind: bridge.KindFileserver, Remote: answer.Remote, Key: answer.Env, Env: answer.Env, Commit: answer.Commit, Path: answer.Path,
		})
	}
}
