// Package verify decides which commits have passed an entry's checks: its signatures and its validate
// command. It records the results in the store's manifest, and neither fetches nor removes anything.
package verify

import (
	"cmp"
	"context"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/config"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
)

// Verifier runs one policy's checks on a store's commits. It works beside the fetches, so a slow
// command holds up no other config. A nil Verifier, which is that of an entry without checks, passes everything.
type Verifier struct {
	repo *repo.Repo
	// onChange is called when there are new results, or a new fault.
	onChange func()
	policy   config.Policy
	ctx      context.Context
	cancel   context.CancelFunc
	wake     chan struct{}

	mu      sync.Mutex
	entries []*config.Remote
	// next is the pass that has been asked for, and recheck says that it is to check refused tips again.
	next    *repo.Attempt
	recheck bool
	lastErr error
	// queues has one for each Asker.
	queues [2]checkQueue

	// These are for commits that are no tip. signed holds results on signatures by Tip.Object, runs
	// those of the command by commit, and unchecked why the command could not be run.
	signed, runs *lru.Cache[store.ID, store.CheckResult]
	unchecked    *lru.Cache[store.ID, error]
}

// New returns the Verifier for an entry, and for those with its policy that are added. It works once Run is called.
func New(r *repo.Repo, entry *config.Remote, onChange func()) *Verifier {
	v := &Verifier{repo: r, policy: entry.Policy, onChange: onChange, wake: make(chan struct{}, 1), entries: []*config.Remote{entry}}
	v.signed, _ = lru.New[store.ID, store.CheckResult](256) // New fails only for a size below one
	v.runs, _ = lru.New[store.ID, store.CheckResult](256)
	v.unchecked, _ = lru.New[store.ID, error](maxAskedChecks)
	v.ctx, v.cancel = context.WithCancel(r.Ctx)
	for i := range v.queues {
		v.queues[i] = checkQueue{checks: map[store.ID]*repo.Attempt{}, wake: make(chan struct{}, 1)}
	}
	return v
}

// Add has it work for another entry too.
func (v *Verifier) Add(entry *config.Remote) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entries = append(slices.Clip(v.entries), entry)
}

// Remove ends the Verifier with its last entry, and reports whether it has.
func (v *Verifier) Remove(entry *config.Remote) (hasEnded bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.entries) == 1 {
		v.cancel()
		return true
	}
	v.entries = slices.DeleteFunc(slices.Clone(v.entries), func(other *config.Remote) bool { return other == entry })
	return false
}

func (v *Verifier) allEntries() []*config.Remote {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.entries
}

// Run returns when the Verifier has ended.
func (v *Verifier) Run() {
	var queues sync.WaitGroup
	for i := range v.queues {
		queues.Go(func() { v.runChecks(&v.queues[i]) })
	}
	v.runPasses()
	queues.Wait()
}

// checks has the longest deadline that any entry gives.
func (v *Verifier) checks() config.Checks {
	return slices.MaxFunc(v.allEntries(), func(a, b *config.Remote) int {
		return cmp.Compare(a.Checks.ValidateTimeout, b.Checks.ValidateTimeout)
	}).Checks
}
