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
	// Store is the lineage of the store that holds the commit, and Policy has passed it.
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

// History is that of one daemon's cache. It reads its file when it is first needed.
type History struct {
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

// Open returns the History in dir. ownsCache is as for store.Open.
func Open(dir store.Dir, ownsCache func() bool) *History {
	return &History{dir: dir, ownsCache: ownsCache}
}

func (h *History) lock() (unlock func()) {
	h.mu.Lock()
	if h.journal == nil {
		var all map[string]*series
		h.journal, all = store.OpenJournal[series](h.dir, "history.jsonl")
		h.journal.Durability, h.journal.Slack = store.Durable, journalSlack
		h.entries = map[string]map[string]*series{}
		for key, s := range all {
			if entry, env, _ := strings.Cut(key, "\n"); len(s.Records) > 0 {
				h.envsOf(entry)[env], h.update = s, max(h.update, s.last().Update)
			}
		}
	}
	return h.mu.Unlock
}

// Close stops the recording.
func (h *History) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.journal != nil {
		h.journal.Close()
	}
}

func (h *History) envsOf(entry string) map[string]*series {
	if h.entries[entry] == nil {
		h.entries[entry] = map[string]*series{}
	}
	return h.entries[entry]
}

func (s *series) last() Record { return s.Records[len(s.Records)-1] }

// put takes nil to forget a series.
func (h *History) put(entry, env string, s *series) {
	h.journal.Put(entry+"\n"+env, s)
	if s != nil {
		h.envsOf(entry)[env] = s
		return
	}
	delete(h.entries[entry], env)
	if len(h.entries[entry]) == 0 {
		delete(h.entries, entry)
	}
}

func (h *History) all() iter.Seq2[string, *series] {
	return func(yield func(string, *series) bool) {
		for entry, envs := range h.entries {
			for env, s := range envs {
				if !yield(entry+"\n"+env, s) {
					return
				}
			}
		}
	}
}

func (h *History) save() error {
	count := 0
	for _, envs := range h.entries {
		count += len(envs)
	}
	if count == 0 && h.journal.IsEmpty() || !h.ownsCache() {
		return nil
	}
	return h.journal.Compact(count, h.all())
}

// Group makes one update of all that is noted until end is called.
func (h *History) Group() (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isTaken = h.isTaken && h.groups > 0
	h.groups++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.groups--
	}
}

// Change is one step in what an entry serves to an environment.
type Change struct {
	Entry, Env string
	Old, New   Served
}

// Note takes all that some entries serve now, by entry and environment. It returns what has changed
// for the entries that it knew. With a length of 0, it keeps only what is served now.
func (h *History) Note(serving map[string]map[string]Served, limit config.History, now time.Time) (changes []Change, err error) {
	defer h.lock()()
	h.isTaken, now = h.isTaken && h.groups > 0, now.UTC().Truncate(time.Second)
	for entry, envs := range serving {
		isNew := h.entries[entry][seen] == nil
		note := func(env string, served Served) {
			if old, isStep := h.note(entry, env, Record{Served: served, Since: now}, isNew, limit); isStep {
				changes = append(changes, Change{entry, env, old, served})
			}
		}
		for env := range h.entries[entry] {
			if _, isServed := envs[env]; !isServed && env != seen {
				note(env, Served{})
			}
		}
		for env, served := range envs {
			note(env, served)
		}
		if isNew {
			h.put(entry, seen, &series{Records: []Record{{Since: now}}})
		}
	}
	return changes, h.save()
}

func (h *History) note(entry, env string, record Record, isNew bool, limit config.History) (old Served, isStep bool) {
	var s series
	var last Record
	if known := h.entries[entry][env]; known != nil {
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
		if !h.isTaken || last.Update == h.update && !last.Refused {
			h.update, h.isTaken = h.update+1, true
		}
		record.Update, isStep = h.update, true
		s.Records = append(s.Records, record)
		s.drop(len(s.Records) - 1 - limit.Length)
	}
	h.put(entry, env, &s)
	return last.Served, isStep
}

func (s *series) drop(oldest int) {
	if oldest > 0 {
		s.Records, s.Trimmed = slices.Clone(s.Records[oldest:]), true
	}
}

// Records returns what an entry has served, by environment and oldest first. The caller must not change them.
func (h *History) Records(entry string) map[string][]Record {
	defer h.lock()()
	records := map[string][]Record{}
	for env, s := range h.entries[entry] {
		if env != seen {
			records[env] = s.Records
		}
	}
	return records
}

// Of is Records for one environment.
func (h *History) Of(entry, env string) []Record {
	defer h.lock()()
	if s := h.entries[entry][env]; s != nil && env != seen {
		return s.Records
	}
	return nil
}

// Knows reports whether an entry has ever been noted.
func (h *History) Knows(entry string) bool {
	defer h.lock()()
	return h.entries[entry][seen] != nil
}

// Move is for an entry whose commits have gone from the store of one lineage into that of another.
func (h *History) Move(entry, from, to string) error {
	defer h.lock()()
	for env, s := range h.entries[entry] {
		moved := series{slices.Clone(s.Records), s.Trimmed}
		for i := range moved.Records {
			if moved.Records[i].Store == from {
				moved.Records[i].Store = to
			}
		}
		h.put(entry, env, &moved)
	}
	return h.save()
}

// Tips returns the commits that the store of this lineage must keep.
func (h *History) Tips(lineage string) (tips []store.Tip) {
	defer h.lock()()
	for _, envs := range h.entries {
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
