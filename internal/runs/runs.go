// Package runs works out which state run a minion's request belongs to, so that the run keeps
// one revision. It knows revisions only by name, reads no clock and never waits.
package runs

import (
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

const (
	// maxSilence is how long a silent run can come back to its commits.
	maxSilence = 24 * time.Hour
	// maxCandidates, maxOpenJobs and maxReturned are for each minion.
	maxCandidates, maxOpenJobs, maxReturned = 64, 32, 8
	// maxExempt bounds the minions that each ticket names.
	maxExempt = 64
)

// Runs follows each minion's state runs. No request says which job it
// belongs to, so a run's revision applies to all of its minion's requests.
type Runs struct {
	mu      sync.Mutex
	minions map[string]*minion
	journal *store.Journal[minion]
	master  Master
	// canAsk says that a question to a minion would be published.
	canAsk bool
	// doubted holds the minions that are to be asked soon what they run.
	doubted     map[string]bool
	nextRoutine time.Time
	endings     endings
	// stateTop is the path of the top file.
	stateTop string

	orchestrations       map[string]*orchestration
	orchestrationJournal *store.Journal[orchestration]
	begun                atomic.Int64
}

// Master is what follows from the master's config.
type Master struct {
	// HidesStarts is for one without gitsnap's fileserver, and HidesCompiles for one that tells of no pillar compile.
	HidesStarts, HidesCompiles bool
	// Timeout is how long a minion may give no sign of life.
	Timeout time.Duration
}

// MasterOf reads a config.
func MasterOf(parsed *config.Config) Master {
	return Master{HidesStarts: len(parsed.Fileserver.Remotes) == 0, HidesCompiles: parsed.HidesCompiles, Timeout: parsed.HoldTimeout}
}

// Open picks up the candidates that an earlier daemon left in dir.
func Open(dir store.Dir, master Master) *Runs {
	r := &Runs{master: master, doubted: map[string]bool{}, stateTop: "top.sls"}
	r.endings.journal, r.endings.minions = store.OpenJournal[unreported](dir, "ended.jsonl")
	r.orchestrationJournal, r.orchestrations = store.OpenJournal[orchestration](dir, "orchestrations.jsonl")
	r.journal, r.minions = store.OpenJournal[minion](dir, "runs.jsonl")
	// The time without a daemon counts as silence.
	stopped := r.journal.Touched()
	for _, m := range r.minions {
		m.alive = stopped
		for _, c := range m.Candidates {
			m.read = latest(m.read, c.Read)
		}
	}
	return r
}

// Close stops the recording.
func (r *Runs) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal.Close()
	r.orchestrationJournal.Close()
	r.endings.journal.Close()
}

// Configure replaces the Master.
func (r *Runs) Configure(master Master) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.master = master
}

// SetStateTop takes the master's state_top.
func (r *Runs) SetStateTop(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stateTop = path
}

// IsEmpty reports whether no minion has been heard of lately.
func (r *Runs) IsEmpty() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.minions) == 0
}

func (r *Runs) minion(id string) *minion {
	if r.minions[id] == nil {
		r.minions[id] = &minion{}
	}
	return r.minions[id]
}

// save follows each change of a minion.
func (r *Runs) save(id string) {
	r.minions[id].match()
	r.journal.Put(id, r.minions[id])
}

// appendBounded drops the oldest items of a list that would exceed limit.
func appendBounded[T any](list []T, item T, limit int) []T {
	return append(list[max(0, len(list)+1-limit):], item)
}
