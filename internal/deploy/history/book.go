// Package history remembers which commit each entry of the config has served to each
// environment, and when. It holds only ids: the stores keep the commits that it names.
package history

import (
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// Served is what one entry of the config gives one environment. Tip is zero if that is nothing.
type Served struct {
	// Ref is the branch, tag or commit id that led to the commit.
	Ref string    `json:"ref,omitempty"`
	Tip store.Tip `json:"tip,omitzero"`
	// Store is the lineage of the store that holds the commit, and Policy has admitted it.
	Store  string        `json:"store,omitempty"`
	Policy config.Policy `json:"policy,omitzero"`
	// Refused says that the entry made the environment fail.
	Refused bool `json:"refused,omitempty"`
}

// Record is one period of serving.
type Record struct {
	Served
	Since time.Time `json:"since"`
	// Update numbers the changes that came together. It is 0 for what an entry served when it was first seen.
	Update int64 `json:"update,omitempty"`
}

// series is what one entry has served to one environment, oldest first.
type series struct {
	Records []Record `json:"records"`
	// Trimmed says that earlier records are gone. Otherwise, nothing was served before the first.
	Trimmed bool `json:"trimmed,omitempty"`
}

// seen is no environment's name. Its one record says when the entry was last in a config.
const seen = ""

// journalSlack is small because each update writes a whole series again.
const journalSlack = 256 << 10

// Book is the history of one daemon's cache. It reads its file when it is first needed.
type Book struct {
	dir       store.Dir
	ownsCache func() bool

	mu      sync.Mutex
	journal *store.Journal[series]
	// entries is keyed by config.Remote.ID and then by environment.
	entries map[string]map[string]*series
	// update is the last number given out. Changes share it while isTaken and a group is open.
	update  int64
	groups  int
	isTaken bool
}

// Open returns the Book in dir. ownsCache is as for store.Open.
func Open(dir store.Dir, ownsCache func() bool) *Book { return &Book{dir: dir, ownsCache: ownsCache} }

func (b *Book) lock() (unlock func()) {
	b.mu.Lock()
	if b.journal == nil {
		var all map[string]*series
		b.journal, all = store.OpenJournal[series](b.dir, "history.jsonl")
		b.journal.Durability, b.journal.Slack = store.Durable, journalSlack
		b.entries = map[string]map[string]*series{}
		for key, s := range all {
			if entry, env, _ := strings.Cut(key, "\n"); len(s.Records) > 0 {
				b.envsOf(entry)[env], b.update = s, max(b.update, s.last().Update)
			}
		}
	}
	return b.mu.Unlock
}

// Close stops the recording.
func (b *Book) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.journal != nil {
		b.journal.Close()
	}
}

func (b *Book) envsOf(entry string) map[string]*series {
	if b.entries[entry] == nil {
		b.entries[entry] = map[string]*series{}
	}
	return b.entries[entry]
}

func (s *series) last() Record { return s.Records[len(s.Records)-1] }

// put takes nil to forget a series.
func (b *Book) put(entry, env string, s *series) {
	b.journal.Put(entry+"\n"+env, s)
	if s != nil {
		b.envsOf(entry)[env] = s
	} else if delete(b.entries[entry], env); len(b.entries[entry]) == 0 {
		delete(b.entries, entry)
	}
}

func (b *Book) all() iter.Seq2[string, *series] {
	return func(yield func(string, *series) bool) {
		for entry, envs := range b.entries {
			for env, s := range envs {
				if !yield(entry+"\n"+env, s) {
					return
				}
			}
		}
	}
}

func (b *Book) save() error {
	count := 0
	for _, envs := range b.entries {
		count += len(envs)
	}
	if count == 0 && b.journal.IsEmpty() || !b.ownsCache() {
		return nil
	}
	return b.journal.Compact(count, b.all())
}

// Group makes one update of all that is noted until end is called.
func (b *Book) Group() (end func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isTaken = b.isTaken && b.groups > 0
	b.groups++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.groups--
	}
}

// Change is one step in what an entry serves to an environment.
type Change struct {
	Entry, Env string
	Old, New   Served
}

// Note takes all that some entries serve now, by entry and environment. It returns what has changed
// for the entries that it knew. With a length of 0, it keeps only what is served now.
func (b *Book) Note(serving map[string]map[string]Served, limit config.History, now time.Time) (changes []Change, err error) {
	defer b.lock()()
	b.isTaken, now = b.isTaken && b.groups > 0, now.UTC().Truncate(time.Second)
	for entry, envs := range serving {
		isNew := b.entries[entry][seen] == nil
		note := func(env string, served Served) {
			if old, isStep := b.note(entry, env, Record{Served: served, Since: now}, isNew, limit); isStep {
				changes = append(changes, Change{entry, env, old, served})
			}
		}
		for env := range b.entries[entry] {
			if _, isServed := envs[env]; !isServed && env != seen {
				note(env, Served{})
			}
		}
		for env, served := range envs {
			note(env, served)
		}
		if isNew {
			b.put(entry, seen, &series{Records: []Record{{Since: now}}})
		}
	}
	return changes, b.save()
}

func (b *Book) note(entry, env string, record Record, isNew bool, limit config.History) (old Served, isStep bool) {
	var s series
	var last Record
	if known := b.entries[entry][env]; known != nil {
		s, last = series{slices.Clone(known.Records), known.Trimmed}, known.last()
	}
	switch {
	case record.Served == last.Served, record.Refused && !last.Tip.Commit.IsZero():
		return old, false // a commit that is there fails only while the cache cannot be read
	case !last.Tip.Commit.IsZero() && record.Tip.Commit == last.Tip.Commit:
		s.Records[len(s.Records)-1].Served = record.Served
	case isNew:
		s = series{Records: []Record{record}}
	case last.Refused && last.Update == 0:
		// It was first seen before its check or its pin was ready, which must not bar all earlier times of the other entries.
		s, isStep = series{Records: []Record{record}}, true
	default:
		if !b.isTaken || last.Update == b.update && !last.Refused {
			b.update, b.isTaken = b.update+1, true
		}
		record.Update, isStep = b.update, true
		s.Records = append(s.Records, record)
		s.drop(len(s.Records) - 1 - limit.Length)
	}
	b.put(entry, env, &s)
	return last.Served, isStep
}

func (s *series) drop(oldest int) {
	if oldest > 0 {
		s.Records, s.Trimmed = slices.Clone(s.Records[oldest:]), true
	}
}

// Records returns what an entry has served, by environment and oldest first. The caller must not change them.
func (b *Book) Records(entry string) map[string][]Record {
	defer b.lock()()
	records := map[string][]Record{}
	for env, s := range b.entries[entry] {
		if env != seen {
			records[env] = s.Records
		}
	}
	return records
}

// Of is Records for one environment.
func (b *Book) Of(entry, env string) []Record {
	defer b.lock()()
	if s := b.entries[entry][env]; s != nil && env != seen {
		return s.Records
	}
	return nil
}

// Knows reports whether an entry has ever been noted.
func (b *Book) Knows(entry string) bool {
	defer b.lock()()
	return b.entries[entry][seen] != nil
}

// Move is for an entry whose commits have gone from the store of one lineage into that of another.
func (b *Book) Move(entry, from, to string) error {
	defer b.lock()()
	for env, s := range b.entries[entry] {
		moved := series{slices.Clone(s.Records), s.Trimmed}
		for i := range moved.Records {
			if moved.Records[i].Store == from {
				moved.Records[i].Store = to
			}
		}
		b.put(entry, env, &moved)
	}
	return b.save()
}

// Tips returns the commits that the store of this lineage must keep.
func (b *Book) Tips(lineage string) (tips []store.Tip) {
	defer b.lock()()
	for _, envs := range b.entries {
		for _, s := range envs {
			for _, record := range s.Records {
				if record.Store == lineage {
					tips = append(tips, record.Tip)
				}
			}
		}
	}
	return tips
}
