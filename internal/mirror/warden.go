package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"gitsnap/internal/config"
	"gitsnap/internal/signature"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// wardenPause is the wait after a check could not be made.
const wardenPause = 10 * time.Second

// Warden has one guard judge a store's tips. It works beside the fetches, so a slow
// command holds up no other config. A nil Warden, which is that of an entry without a guard, passes everything.
type Warden struct {
	repo   *Repo
	policy config.Policy
	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}

	mu      sync.Mutex
	remotes []*config.Remote
	// next is the pass that has been asked for, and recheck says that it is to judge refused tips again.
	next    *Attempt
	recheck bool
	failure error
	// queues has one for each Asker.
	queues [2]checkQueue

	// These are for commits that are no tip. signed holds verdicts on signatures by Tip.Object, runs
	// those of the command by commit, and unchecked why the command could not be run.
	signed, runs *lru.Cache[store.ID, store.Verdict]
	unchecked    *lru.Cache[store.ID, error]
}

// WardenOf returns the warden of an acquired remote.
func (m *Mirror) WardenOf(remote *config.Remote) *Warden {
	m.registry.mu.Lock()
	defer m.registry.mu.Unlock()
	return m.wardens[remote.Policy]
}

// guard and unguard are called with the registry's mutex.
func (r *Repo) guard(remote *config.Remote) {
	if remote.Policy.Guard == "" {
		return
	}
	w := r.wardens[remote.Policy]
	if w == nil {
		w = &Warden{repo: r, policy: remote.Policy, wake: make(chan struct{}, 1)}
		w.signed, _ = lru.New[store.ID, store.Verdict](256) // New fails only for a size below one
		w.runs, _ = lru.New[store.ID, store.Verdict](256)
		w.unchecked, _ = lru.New[store.ID, error](maxAskedChecks)
		w.ctx, w.cancel = context.WithCancel(r.registry.ctx)
		r.wardens[remote.Policy] = w
		r.registry.whileUsing(r, w.run)
		for i := range w.queues {
			w.queues[i] = checkQueue{checks: map[store.ID]*Attempt{}, wake: make(chan struct{}, 1)}
			r.registry.whileUsing(r, func() { w.runChecks(&w.queues[i]) })
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remotes = append(slices.Clip(w.remotes), remote)
}

func (r *Repo) unguard(remote *config.Remote) {
	w := r.wardens[remote.Policy]
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.remotes) > 1 {
		w.remotes = slices.DeleteFunc(slices.Clone(w.remotes), func(other *config.Remote) bool { return other == remote })
		return
	}
	delete(r.wardens, remote.Policy)
	w.cancel()
}

func (r *Repo) wakeWardens() {
	r.registry.mu.Lock()
	defer r.registry.mu.Unlock()
	for _, w := range r.wardens {
		w.Review(false)
	}
}

// Review asks for a pass that starts after this call, and ends when each tip has its verdict.
func (w *Warden) Review(recheck bool) *Attempt {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = newAttempt(w.ctx)
	}
	w.recheck = w.recheck || recheck
	nudge(w.wake)
	return w.next
}

// FirstVerdicts returns a channel that is closed once the attempt from Poll has ended, the mirror is warm, its
// tips are judged and checkNamed has returned, or at the readers' deadline.
func (w *Warden) FirstVerdicts(m *Mirror, polled *Attempt, checkNamed func()) <-chan struct{} {
	done := make(chan struct{})
	deadline := time.Now().Add(m.registry.ColdWait)
	go func() {
		defer close(done)
		w.Review(false) // what is here can be judged while the remote is asked
		polled.waitUntil(deadline)
		m.AwaitWarm()
		tips, named := w.Review(false), newAttempt(m.ctx)
		go func() {
			defer close(named.done)
			checkNamed()
		}()
		tips.waitUntil(deadline)
		named.waitUntil(deadline)
	}()
	return done
}

// Failure returns why the last pass could not be finished, or nil.
func (w *Warden) Failure() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

func (w *Warden) run() {
	for retry := never; ; {
		select {
		case <-w.wake:
		case <-time.After(retry):
		case <-w.ctx.Done():
			return
		}
		w.mu.Lock()
		attempt, recheck := cmp.Or(w.next, newAttempt(w.ctx)), w.recheck
		w.next, w.recheck = nil, false
		w.mu.Unlock()

		err := w.pass(recheck)
		if w.ctx.Err() != nil {
			return
		}
		if retry = never; err != nil {
			retry = wardenPause
			attempt.err = fmt.Errorf("remote %s: its new commits cannot be checked, and are not served: %w", w.repo.url(), worker.AsFailure(err))
		}
		w.record(attempt.err)
		close(attempt.done)
	}
}

func (w *Warden) record(failure error) {
	w.mu.Lock()
	isNews := fmt.Sprint(failure) != fmt.Sprint(w.failure)
	w.failure = failure
	w.mu.Unlock()
	if isNews && failure != nil {
		w.repo.registry.Log.Error(failure.Error())
	}
	if isNews {
		w.repo.registry.OnChange()
	}
}

// pass looks at the newest manifest after each step, so a push to a named ref overtakes a long list of tags.
func (w *Warden) pass(recheck bool) error {
	if recheck {
		w.signed.Purge()
	}
	for _, commit := range w.runs.Keys() {
		if run, _ := w.runs.Peek(commit); recheck && !run.Validated || w.isOutdated(run) {
			w.runs.Remove(commit)
		}
	}
	judged := map[store.ID]bool{}
	for w.repo.Manifest() != nil {
		manifest := w.repo.Manifest()
		trust, earlier := signature.Load(w.guard().Signers), manifest.Verdicts(w.policy)
		digest := trust.Digest()
		tips := w.tipsInOrder(manifest, func(tip store.Tip) bool {
			verdict, isJudged := earlier[tip.Object]
			return !isJudged || verdict.Trust != digest || !judged[tip.Object] && (recheck && verdict.Refusal != "" || w.isOutdated(verdict))
		})
		if len(tips) == 0 {
			break
		}
		passed := map[store.ID]store.Verdict{}
		for _, tip := range manifest.Refs {
			if verdict := earlier[tip.Object]; verdict.Validated && !w.isOutdated(verdict) {
				passed[tip.Commit] = verdict
			}
		}
		verdicts, err := w.judgeSome(trust, tips, passed)
		if err != nil {
			return err
		}
		if err := w.repo.store.Judge(w.policy, verdicts); err != nil {
			return cacheFailure(err)
		}
		for id := range verdicts {
			judged[id] = true
		}
		w.repo.registry.OnChange()
	}
	return nil
}

// guard has the longest deadline that any entry gives.
func (w *Warden) guard() config.Guard {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.MaxFunc(w.remotes, func(a, b *config.Remote) int {
		return cmp.Compare(a.Guard.ValidateTimeout, b.Guard.ValidateTimeout)
	}).Guard
}

// tipsInOrder returns the due tips that an entry can serve: those that are named, then branches, then tags.
func (w *Warden) tipsInOrder(manifest *store.Manifest, isDue func(store.Tip) bool) []store.Tip {
	w.mu.Lock()
	remotes := w.remotes
	w.mu.Unlock()
	var named, others []store.Tip
	for _, ref := range slices.Sorted(maps.Keys(manifest.Refs)) {
		switch tip := manifest.Refs[ref]; {
		case tip.Commit.IsZero() || tip.Refusal(w.policy) != "" || !isDue(tip):
		case slices.ContainsFunc(remotes, func(r *config.Remote) bool { return r.Names(ref) }):
			named = append(named, tip)
		case slices.ContainsFunc(remotes, func(r *config.Remote) bool { return r.MayServe(ref) }):
			others = append(others, tip)
		}
	}
	return append(named, others...)
}
