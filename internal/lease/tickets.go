package lease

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
	"gitsnap/internal/store"
)

// maxLogSize holds about 150,000 repeats.
const maxLogSize = 8 << 20

// Tickets lets clients repeat answers without a round trip, while every reader would get the same one.
// They log each repeat, and Replay tells Runs and Transfers of it before those decide anything else.
// The log outlasts a kill of the daemon, and the flock on it, which keeps its tickets valid, does not.
type Tickets struct {
	dir       string
	runs      *Runs
	transfers *Transfers

	mu sync.Mutex
	// log is nil while no ticket is valid. Its first bytes, up to replayed, have been acted on.
	log      *os.File
	replayed int64
	answers  []Answer
	numbers  map[Answer]int
	// terms holds the minions that are exempt from each.
	terms map[*Terms][]string
}

// Answer is what a ticket stands for. That of a list has only an Env and a Generation.
type Answer struct {
	Env  string      `json:"env"`
	Path string      `json:"path"`
	File bridge.File `json:"file"`
	// Generation is empty for a config without leases. Remote and Commit are for Runs.Use.
	Generation string `json:"generation,omitempty"`
	Remote     string `json:"remote"`
	Commit     string `json:"commit"`
}

// Terms are those of all tickets from one generation.
type Terms struct {
	Generation string
	// Hold reports whether it is still the newest. It must not call Tickets.
	Hold func() bool
}

// entry is a line that the daemon writes into the log, for a successor.
type entry struct {
	Number   int     `json:"number,omitempty"`
	Answer   *Answer `json:"answer,omitempty"`
	Replayed int64   `json:"replayed,omitempty"`
}

// OpenTickets replays what an earlier daemon left in dir.
func OpenTickets(dir store.Dir, runs *Runs, transfers *Transfers) *Tickets {
	t := &Tickets{dir: filepath.Join(string(dir), "repeats"), runs: runs, transfers: transfers}
	names, _ := store.List(t.dir) // without it, only what was in flight is lost
	for _, name := range names {
		content, _ := os.ReadFile(filepath.Join(t.dir, name))
		var replayed int64
		for line := range bytes.Lines(content) {
			var e entry
			if line[0] != '{' || json.Unmarshal(line, &e) != nil {
				continue
			}
			if replayed = max(replayed, e.Replayed); e.Answer != nil && e.Number == len(t.answers) {
				t.answers = append(t.answers, *e.Answer)
			}
		}
		t.apply(content[min(replayed, int64(len(content))):])
		t.answers = nil
	}
	return t
}

// Recorded removes the logs of an earlier daemon. It follows the first Sweep of Runs and Transfers.
func (t *Tickets) Recorded() { _ = os.RemoveAll(t.dir) }

// Issue returns nil unless every reader would get this answer.
func (t *Tickets) Issue(answer Answer, terms *Terms) *bridge.Ticket {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.settle(); !terms.Hold() {
		return nil
	}
	exempt, holds := t.terms[terms]
	if !holds && terms.Generation != "" {
		exempt, holds = t.runs.HoldsOnly(terms.Generation)
	}
	number, isIssued := t.numbers[answer]
	if !holds && terms.Generation != "" || !isIssued && !t.transfers.HoldsOnly(answer.Env, answer.Path, &answer.File) {
		return nil
	}
	if !isIssued {
		if number = len(t.answers); t.open() != nil || !t.write(entry{Number: number, Answer: &answer}) {
			return nil
		}
		t.answers, t.numbers[answer] = append(t.answers, answer), number
	}
	t.terms[terms] = exempt
	return &bridge.Ticket{Log: t.log.Name(), Number: number, Exempt: exempt}
}

func (t *Tickets) open() error {
	if t.log != nil {
		return nil
	}
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(t.dir, rand.Text())
	log, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	t.log, t.numbers, t.terms = log, map[Answer]int{}, map[*Terms][]string{}
	if err = syscall.Flock(int(log.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		t.revoke()
	}
	return err
}

// write ends the log if it fails, since a successor would misread it.
func (t *Tickets) write(e entry) bool {
	line, _ := json.Marshal(e) // strings and numbers cannot fail
	_, err := t.log.Write(append(append([]byte("\n"), line...), '\n'))
	if err != nil {
		t.revoke()
	}
	return err == nil
}

// Replay acts on every repeat so far.
func (t *Tickets) Replay() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.log != nil && t.replay() > 0 {
		t.write(entry{Replayed: t.replayed})
	}
}

// Settle revokes all tickets if the terms of one no longer hold.
func (t *Tickets) Settle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settle()
}

func (t *Tickets) settle() {
	for terms := range t.terms {
		if !terms.Hold() || t.replayed > maxLogSize {
			t.revoke()
			return
		}
	}
}

// Revoke returns when no ticket can be used any more, and every use has been acted on.
func (t *Tickets) Revoke() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.revoke()
}

func (t *Tickets) revoke() {
	if t.log == nil {
		return
	}
	// A client that still finds the lock has logged its repeat before this.
	_ = syscall.Flock(int(t.log.Fd()), syscall.LOCK_UN)
	t.replay()
	_ = os.Remove(t.log.Name())
	_ = t.log.Close()
	t.log, t.replayed, t.answers, t.numbers, t.terms = nil, 0, nil, nil, nil
}

// Generations returns those on which a replay may take a lease.
func (t *Tickets) Generations() (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for terms := range t.terms {
		names = append(names, terms.Generation)
	}
	return names
}

func (t *Tickets) replay() (count int) {
	size, _ := t.log.Seek(0, io.SeekEnd)
	if size <= t.replayed {
		return 0
	}
	content := make([]byte, size-t.replayed)
	n, _ := t.log.ReadAt(content, t.replayed)
	content = content[:bytes.LastIndexByte(content[:n], '\n')+1] // the rest is still being written
	t.replayed += int64(len(content))
	return t.apply(content)
}

// apply skips a torn line, whose client has asked the daemon instead or is dead.
func (t *Tickets) apply(lines []byte) (count int) {
	t.transfers.batch(func() {
		for line := range strings.Lines(string(lines)) {
			if line[0] == '\n' || line[0] == '{' {
				continue
			}
			if repeat, isWhole := bridge.ParseRepeat(line); isWhole && repeat.Number >= 0 && repeat.Number < int64(len(t.answers)) {
				t.act(repeat, &t.answers[repeat.Number])
				count++
			}
		}
	})
	return count
}

// act does what the daemon does for a Find or a List.
func (t *Tickets) act(repeat bridge.Repeat, answer *Answer) {
	download, file, at := Download{repeat.Reader(), answer.Env, answer.Path, true}, new(answer.File), time.Unix(0, repeat.At)
	if repeat.Offset > 0 {
		t.runs.Touch(repeat.Minion, at)
		t.transfers.proceed(download, repeat.Offset, at)
		return
	}
	if answer.Generation != "" {
		t.runs.Note(bridge.Caller{Minion: repeat.Minion, Step: bridge.StepFiles, Clock: repeat.Clock}, answer.Generation, at)
	}
	if answer.Path == "" {
		return
	}
	t.runs.Use(repeat.Minion, answer.Generation, bridge.KindFileserver, answer.Remote, answer.Env, answer.Commit)
	if repeat.Offset < 0 {
		t.transfers.hashed(download, file, at)
	} else {
		_, _ = t.transfers.begin(download, file, file.Size+1, at) // it is one chunk, and clashes with no download
	}
}
