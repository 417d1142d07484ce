// Package fleet records which commits each minion has run and how that went, and compares that with
// what it is served. It keeps ids, names of states and times, and never pillar or a state's output.
package fleet

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/store"
)

const (
	// maxMinions is reached only where minions come and go. Those that ran longest ago are then forgotten.
	maxMinions = 50_000
	// tidyEvery is how many changes may leave unused reads behind.
	tidyEvery = 10_000
)

// The journal's keys start with these.
const minionKey, readsKey, ranKey, beganKey = "m", "r", "c", "b"

// line is one value of the journal.
type line struct {
	Minion *minion `json:"minion,omitempty"`
	Reads  []read  `json:"reads,omitempty"`
	Ran    *chunk  `json:"ran,omitempty"`
	Began  *began  `json:"began,omitempty"`
}

type began struct {
	Record time.Time `json:"record"`
	// Commits is when the latest commit that has been forgotten was last run.
	Commits time.Time `json:"commits,omitzero"`
}

// place is what a remote is to a run.
type place struct {
	Kind   string `json:"kind"`
	Remote string `json:"remote"`
	Env    string `json:"env"`
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.Env, other.Env), cmp.Compare(p.Kind, other.Kind), cmp.Compare(p.Remote, other.Remote))
}

type read struct {
	place
	Commit string `json:"commit"`
}

// Record is one cache's. It reads its file when it is first needed.
type Record struct {
	dir       store.Dir
	ownsCache func() bool

	mu      sync.Mutex
	journal *store.Journal[line]
	began   began
	// minions has values that never change, and so do reads, which holds what runs have read by a name. Most share theirs.
	minions map[string]*minion
	reads   map[string][]read
	ran     ran
	// numbered is the number of the next new minion, and changes counts those since the last tidying.
	numbered, changes int
}

// Open takes ownsCache as store.Open does.
func Open(dir store.Dir, ownsCache func() bool) *Record {
	return &Record{dir: dir, ownsCache: ownsCache}
}

func (r *Record) load() {
	if r.journal != nil {
		return
	}
	journal, lines := store.OpenJournal[line](r.dir, "fleet.jsonl")
	r.journal, r.minions, r.reads, r.ran = journal, map[string]*minion{}, map[string][]read{}, ran{}
	r.journal.Durability = store.Durable
	for key, l := range lines {
		switch {
		case l.Minion != nil:
			r.minions[key[1:]], r.numbered = l.Minion.interned(), max(r.numbered, l.Minion.Number+1)
		case l.Ran != nil:
			r.ran.put(l.Ran)
			r.numbered = max(r.numbered, l.Ran.end())
		case l.Began != nil:
			r.began = *l.Began
		case strings.HasPrefix(key, readsKey):
			r.reads[key[1:]] = internReads(l.Reads)
		}
	}
}

// intern saves the memory of each minion's own copy.
func intern(text string) string { return unique.Make(text).Value() }

func internReads(reads []read) []read {
	for i, r := range reads {
		reads[i] = read{place{intern(r.Kind), intern(r.Remote), intern(r.Env)}, intern(r.Commit)}
	}
	return reads
}

// name returns that of some reads, which is empty for none.
func (r *Record) name(commits map[place]string) string {
	if len(commits) == 0 {
		return ""
	}
	var reads []read
	for _, p := range slices.SortedFunc(maps.Keys(commits), place.compare) {
		reads = append(reads, read{p, commits[p]})
	}
	name := intern(revision.NameOf(reads))
	if r.reads[name] == nil {
		r.reads[name] = internReads(reads)
		r.journal.Put(readsKey+name, &line{Reads: reads})
	}
	return name
}

func byPlace(reads []read) map[place]string {
	commits := make(map[place]string, len(reads))
	for _, r := range reads {
		commits[r.place] = r.Commit
	}
	return commits
}

func placesOf(commits bridge.Commits) map[place]string {
	places := map[place]string{}
	for kind, remotes := range commits {
		for remote, envs := range remotes {
			for env, commit := range envs {
				places[place{kind, remote, env}] = commit
			}
		}
	}
	return places
}

// Note takes a run that has ended, and its revision or nil. After an error, it is kept in memory only.
func (r *Record) Note(ended runs.Ended, rev *revision.Revision) error {
	if ended.Applies == "" {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.load()
	if r.began.Record.IsZero() {
		r.began.Record = ended.At.UTC().Truncate(time.Second)
		r.journal.Put(beganKey, &line{Began: &r.began})
	}
	next := minion{Number: r.numbered}
	if old := r.minions[ended.Minion]; old != nil {
		next = *old
	}
	r.numbered = max(r.numbered, next.Number+1)
	r.apply(&next, ended, rev)
	r.minions[ended.Minion] = next.interned()
	r.journal.Put(minionKey+ended.Minion, &line{Minion: &next})
	if next.Last.Kind != bridge.RunTest {
		for _, read := range r.reads[next.Last.Reads] {
			if changed := r.ran.add(read.Commit, next.Number, ended.At); changed != nil {
				r.journal.Put(changed.key(), &line{Ran: changed})
			}
		}
	}
	return r.save()
}

func (r *Record) save() error {
	for _, forgotten := range r.ran.trim() {
		r.began.Commits = latest(r.began.Commits, forgotten.At)
		r.journal.Put(beganKey, &line{Began: &r.began})
		r.journal.Put(forgotten.key(), nil)
	}
	if r.changes++; r.changes%tidyEvery == 1 {
		r.tidy()
	}
	if !r.ownsCache() {
		return nil
	}
	return r.journal.Compact(len(r.minions)+len(r.reads)+len(r.ran)*(1+r.numbered/chunkSize), r.all())
}

func (r *Record) tidy() {
	ids := slices.SortedFunc(maps.Keys(r.minions), func(a, b string) int { return r.minions[b].Last.Ended.Compare(r.minions[a].Last.Ended) })
	for _, id := range ids[min(len(ids), maxMinions):] {
		delete(r.minions, id)
		r.journal.Put(minionKey+id, nil)
	}
	used := map[string][]read{}
	for _, m := range r.minions {
		for _, name := range m.readsInUse() {
			if r.reads[name] != nil {
				used[name] = r.reads[name]
			}
		}
	}
	r.reads = used
}

func (r *Record) all() iter.Seq2[string, *line] {
	return func(yield func(string, *line) bool) {
		goesOn := yield(beganKey, &line{Began: &r.began})
		for name, reads := range r.reads {
			goesOn = goesOn && yield(readsKey+name, &line{Reads: reads})
		}
		for id, m := range r.minions {
			goesOn = goesOn && yield(minionKey+id, &line{Minion: m})
		}
		for _, chunks := range r.ran {
			for _, c := range chunks {
				goesOn = goesOn && yield(c.key(), &line{Ran: c})
			}
		}
	}
}

// Close stops the recording.
func (r *Record) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.journal != nil {
		r.journal.Close()
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
