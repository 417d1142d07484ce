// Package pin stores what operators have decided: pins, locks, trials and bad commits. One file has them
// all, so states and pillar move together, and it lies outside the cache. It looks at no commit.
package pin

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/internal/deploy/history"
	"gitsnap/internal/store"
)

// Pin holds commits: of one environment, or for a lock of one entry.
type Pin struct {
	Since  time.Time `json:"since"`
	Who    string    `json:"who,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Serving is keyed by config.Remote.ID, and has the entries that give the environment nothing too. For a lock, it is keyed by ref.
	Serving map[string]history.Served `json:"serving"`
	// Others lists the entries that the config had and that the pin leaves alone. It tells a new entry from a renamed one.
	Others []string `json:"others,omitempty"`

	IsRollback bool `json:"rollback,omitempty"`
	// Lends says that environments which borrow this one's refs follow the pin. It outlasts a rollback that a named commit replaces.
	Lends bool `json:"lends,omitempty"`
	// GoesBack says that it has named an ancestor of what was served, as one does in the place of a rollback.
	GoesBack bool `json:"goes_back,omitempty"`
	// Until is that of the history.Past that a rollback of all entries went to, or 0.
	Until int64 `json:"until,omitempty"`
	// Above is a plain pin that was set after a rollback, so that its unpin does not end that.
	Above *Pin `json:"above,omitempty"`
	// Request tells a client's second try from a second command.
	Request string `json:"request,omitempty"`

	// URL and Head are those of a lock's remote.
	URL  string `json:"url,omitempty"`
	Head string `json:"head,omitempty"`
}

// Top returns the pin that decides what is served.
func (p Pin) Top() Pin {
	if p.Above != nil {
		return *p.Above
	}
	return p
}

// Clone returns a pin that shares nothing with p.
func (p Pin) Clone() Pin {
	p.Serving, p.Others = maps.Clone(p.Serving), slices.Clone(p.Others)
	if p.Above != nil {
		p.Above = new(p.Above.Clone())
	}
	return p
}

// Set is all that is decided at one instant. Once it is in a Store it never changes, and it is nil if it is empty.
type Set struct {
	Format int            `json:"format"`
	Envs   map[string]Pin `json:"envs"`
	// Locks is keyed by config.Remote.ID.
	Locks map[string]Pin `json:"locks,omitempty"`
	// Bad holds the commits that rollbacks have left, by environment.
	Bad map[string][]store.ID `json:"bad,omitempty"`
	// Trials has the oldest first. A minion is in one of each environment at most.
	Trials []Trial `json:"trials,omitempty"`
}

// All returns the pins by environment.
func (s *Set) All() map[string]Pin { return s.orEmpty().Envs }

// AllLocks returns the locks by entry.
func (s *Set) AllLocks() map[string]Pin { return s.orEmpty().Locks }

// AllBad returns the bad commits by environment.
func (s *Set) AllBad() map[string][]store.ID { return s.orEmpty().Bad }

// Holds reports whether there is any pin, lock or trial.
func (s *Set) Holds() bool { return len(s.All())+len(s.AllLocks())+len(s.AllTrials()) > 0 }

func (s *Set) orEmpty() Set {
	if s == nil {
		return Set{}
	}
	return *s
}

// Clone returns a set that may be changed, also for nil.
func (s *Set) Clone() *Set {
	clone := &Set{Format: store.Format, Envs: map[string]Pin{}, Locks: map[string]Pin{}, Bad: map[string][]store.ID{}}
	for env, pin := range s.All() {
		clone.Envs[env] = pin.Clone()
	}
	for entry, lock := range s.AllLocks() {
		clone.Locks[entry] = lock.Clone()
	}
	for env, commits := range s.AllBad() {
		clone.Bad[env] = slices.Clone(commits)
	}
	for _, trial := range s.AllTrials() {
		clone.Trials = append(clone.Trials, trial.Clone())
	}
	return clone
}

// Mark makes a commit bad for an environment. The zero id is no commit.
func (s *Set) Mark(env string, commit store.ID) {
	if !commit.IsZero() && !slices.Contains(s.Bad[env], commit) {
		s.Bad[env] = append(s.Bad[env], commit)
	}
}

// Clear undoes Mark.
func (s *Set) Clear(env string, commit store.ID) {
	s.Bad[env] = slices.DeleteFunc(s.Bad[env], func(bad store.ID) bool { return bad == commit })
	if len(s.Bad[env]) == 0 {
		delete(s.Bad, env)
	}
}

// Held is one commit of a pin, a lock or a trial.
type Held struct {
	history.Served
	Entry string

	in  map[string]history.Served
	key string
}

// Replace changes the set that the commit came from.
func (h Held) Replace(served history.Served) { h.in[h.key] = served }

// Commits yields each commit that is held.
func (s *Set) Commits() iter.Seq[Held] {
	return func(yield func(Held) bool) {
		each := func(serving map[string]history.Served, lockedEntry string) bool {
			for key, served := range serving {
				held := Held{served, key, serving, key}
				if lockedEntry != "" {
					held.Entry = lockedEntry
				}
				if !served.Tip.Commit.IsZero() && !yield(held) {
					return false
				}
			}
			return true
		}
		for _, pin := range s.All() {
			if !each(pin.Serving, "") || pin.Above != nil && !each(pin.Above.Serving, "") {
				return
			}
		}
		for entry, lock := range s.AllLocks() {
			if !each(lock.Serving, entry) {
				return
			}
		}
		for _, trial := range s.AllTrials() {
			if !each(trial.Serving, "") {
				return
			}
		}
	}
}

// Tips returns the commits that the store of this lineage must keep.
func (s *Set) Tips(lineage string) (tips []store.Tip) {
	for held := range s.Commits() {
		if held.Store == lineage {
			tips = append(tips, held.Tip)
		}
	}
	return tips
}

// Uses reports whether a commit is held in the store with this key.
func (s *Set) Uses(key string) bool {
	for held := range s.Commits() {
		if strings.HasPrefix(held.Store, key) {
			return true
		}
	}
	return false
}

// Instead is what each environment with bad commits was last served that is not bad, by entry and environment.
type Instead map[string]map[string]history.Served
