package events

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

const (
	// refreshTimeout is how long a command waits for the next minion to answer.
	refreshTimeout = 15 * time.Second
	// A minion that has not answered is asked again after firstRetry, and then after twice as long each time, up to lastRetry.
	firstRetry, lastRetry = time.Minute, time.Hour
	// refreshWithin is when a minion is given up. Its next highstate does the same.
	refreshWithin = 30 * 24 * time.Hour
)

// refresher has each minion refresh its pillar and modules when it begins or ends a trial. What
// is owed is on disk, since a trial may expire while its minion or the master is down.
type refresher struct {
	mu      sync.Mutex
	journal *store.Journal[refresh]
	minions map[string]*refresh
	// of is the set that minions is up to date with.
	of      *pin.Set
	isKnown bool
}

// refresh is of a minion that is in a trial, or has yet to take in the end of one.
type refresh struct {
	// Trials names the environments and refs that it is trying.
	Trials string `json:"trials,omitempty"`
	// Owed is when that changed, or zero once it has been taken in.
	Owed time.Time `json:"owed,omitzero"`

	isFlushed bool
	// sent is when it was last asked, and tries how often since the change.
	sent  time.Time
	tries int
}

func (f *refresher) open(dir store.Dir) {
	f.journal, f.minions = store.OpenJournal[refresh](dir, "refreshes.jsonl")
}

// follow is called with the mutex.
func (f *refresher) follow(pins *pin.Set, now time.Time) {
	if f.isKnown && f.of == pins {
		return
	}
	f.of, f.isKnown = pins, true
	trials := map[string]string{}
	for _, trial := range pins.AllTrials() {
		for _, minion := range trial.Minions {
			trials[minion] += fmt.Sprintf("%q %q ", trial.Env, trial.Ref)
			if f.minions[minion] == nil {
				f.minions[minion] = &refresh{}
			}
		}
	}
	for minion, r := range f.minions {
		if r.Trials != trials[minion] {
			r.Trials, r.Owed, r.isFlushed, r.tries = trials[minion], now, false, 0
			f.journal.Put(minion, r)
		}
	}
}

// isDue keeps a second job from racing the first for the minion's modules.
func (r *refresh) isDue(now time.Time) bool {
	return !r.Owed.IsZero() && now.Sub(r.sent) >= min(firstRetry<<min(max(r.tries-1, 0), 10), lastRetry)
}

// due leaves out the minions whose requests would get the commits of a run.
func (f *refresher) due(pins *pin.Set, isBusy func(minion string) bool, now time.Time) (flush, refresh []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.follow(pins, now)
	for minion, r := range f.minions {
		isDue := r.isDue(now) && !isBusy(minion)
		if isDue {
			refresh, r.sent = append(refresh, minion), now
			r.tries++
		}
		if !r.Owed.IsZero() && (isDue || !r.isFlushed) {
			flush, r.isFlushed = append(flush, minion), true
		}
	}
	return flush, refresh
}

// hear takes the return of a RefreshJob, which may have been sent before the last change.
func (f *refresher) hear(minion string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.minions[minion]
	if r == nil {
		return
	}
	if r.tries > 0 {
		f.settle(minion)
	}
	r.sent = time.Time{}
}

func (f *refresher) settle(minion string) {
	r := f.minions[minion]
	r.Owed, r.tries = time.Time{}, 0
	if r.Trials == "" {
		delete(f.minions, minion)
		r = nil
	}
	f.journal.Put(minion, r)
}

// restarted has a minion that is back asked at once, or with "" all, since a relay may have died with their jobs.
func (f *refresher) restarted(minion string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.minions[minion]; r != nil {
		r.sent = time.Time{}
	}
	if minion == "" {
		for _, r := range f.minions {
			r.sent, r.isFlushed = time.Time{}, false
		}
	}
}

func (f *refresher) sweep(now time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for minion, r := range f.minions {
		if !r.Owed.IsZero() && now.Sub(r.Owed) >= refreshWithin {
			f.settle(minion)
		}
	}
	return f.journal.Compact(len(f.minions), maps.All(f.minions))
}

// owing returns those of some minions that have yet to refresh.
func (f *refresher) owing(pins *pin.Set, minions []string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.follow(pins, time.Now())
	return slices.DeleteFunc(slices.Clone(minions), func(minion string) bool { return f.minions[minion] == nil || f.minions[minion].Owed.IsZero() })
}

func (r *Relay) isBusy(minion string) bool {
	held, _ := r.runs.Holding(minion)
	return held != ""
}

// AwaitRefresh follows a change of some minions' trials, and returns those that have yet to take it in.
// With waits, it does so once the answers have stopped coming. It waits for no minion that is in a run.
func (r *Relay) AwaitRefresh(revisions *revision.Builder, minions []string, waits bool) (owing []string) {
	owing = r.refresher.owing(revisions.Pins.Current(), minions)
	r.Changed.Raise()
	isSettled := func() bool {
		r.mu.Lock()
		cannotAsk := r.cannotAsk
		r.mu.Unlock()
		return cannotAsk || !slices.ContainsFunc(owing, func(minion string) bool { return !r.isBusy(minion) })
	}
	for count := len(minions) + 1; waits && len(owing) < count && !isSettled(); {
		count = len(owing)
		r.Changed.Await(r.ctx, refreshTimeout, func() bool {
			owing = r.refresher.owing(revisions.Pins.Current(), owing)
			return len(owing) < count || isSettled()
		})
	}
	if waits && len(owing) > 0 {
		r.CatchUp() // by then the relay has emptied their pillar_cache
	}
	return owing
}

// WhyUnrefreshed is the warning for some minions that AwaitRefresh has returned.
func (r *Relay) WhyUnrefreshed(count int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cannotAsk {
		return "publisher_acl_blacklist keeps gitsnap from refreshing the minions' pillar and modules. Run saltutil.sync_all on them"
	}
	return fmt.Sprintf("%d of the minions have not refreshed their pillar and modules yet, and will once they are up and in no state run", count)
}
