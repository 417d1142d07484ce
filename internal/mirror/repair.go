package mirror

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/worker"
)

// The pause after a fetch that did not help doubles, or a commit that the remote has lost would be fetched for ever.
const minRepairPause, maxRepairPause = time.Minute, time.Hour

const fixLost = "Push it to the remote again and run salt-run gitsnap.check, or stop using that commit"

// repair is the state of a Repo's way back from damage.
type repair struct {
	mu sync.Mutex
	// attempt is for these packs, and nil if no mirror could be asked. Readers wait for it until deadline.
	packs    []string
	attempt  *Attempt
	deadline time.Time

	pause       time.Duration
	pausedUntil time.Time
}

// read calls use with the published packs, and again if they were replaced under it.
func (r *Repo) read(use func(worker.Packs) error) error {
	for {
		packs := r.packsOf(r.Manifest())
		if err := use(packs); !worker.HasReason(err, worker.Damaged) || slices.Equal(packs.Names, r.Manifest().PackNames()) {
			return err
		}
	}
}

// readOrRepair has damaged packs fetched afresh. The reader waits for that as it does for a cold remote.
func (r *Repo) readOrRepair(use func(worker.Packs) error) error {
	err := r.read(use)
	if !worker.HasReason(err, worker.Damaged) {
		return err
	}
	attempt, deadline, isPaused := r.startRepair(err)
	if !isPaused {
		attempt.waitUntil(deadline)
		if r.store.IsDamaged() {
			return r.withFetchFailure(err)
		}
		if err = r.read(use); !worker.HasReason(err, worker.Damaged) {
			return err
		}
		r.pauseRepairs()
	}
	return errors.New(worker.AsFailure(err).Cause + ", and fetching afresh did not bring that back. " + fixLost)
}

// withFetchFailure says why damage lasts, if no mirror can fetch.
func (r *Repo) withFetchFailure(damage error) error {
	var failure *worker.Failure
	for _, mirror := range r.registry.mirrorsOf(r) {
		if failure = mirror.lastFailure(); failure == nil {
			break
		}
	}
	if failure == nil {
		return damage
	}
	return &worker.Failure{
		Reason: worker.Damaged,
		Cause:  worker.AsFailure(damage).Cause + ", and fetching it again failed: " + failure.Cause,
		Fix:    failure.Fix,
	}
}

func (r *Repo) startRepair(damage error) (attempt *Attempt, deadline time.Time, isPaused bool) {
	p := &r.repair
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.pausedUntil) {
		return nil, time.Time{}, true
	}
	// A fetch or a check may have marked it first, and the reader is then to wait all the same.
	if packs := r.Manifest().PackNames(); r.markDamaged(damage) || !slices.Equal(packs, p.packs) {
		p.packs, p.attempt, p.deadline = packs, r.fetchNow(), time.Now().Add(r.registry.ColdWait)
	}
	return p.attempt, p.deadline, false
}

func (r *Repo) pauseRepairs() {
	p := &r.repair
	p.mu.Lock()
	defer p.mu.Unlock()
	switch idle := time.Since(p.pausedUntil); {
	case idle < 0:
		return
	case idle > maxRepairPause:
		p.pause = 0
	}
	p.pause = min(max(2*p.pause, minRepairPause), maxRepairPause)
	p.pausedUntil = time.Now().Add(p.pause)
}

// markDamaged reports whether that is news.
func (r *Repo) markDamaged(damage error) bool {
	isNews := r.store.MarkDamaged()
	if isNews {
		r.warn(fmt.Sprintf("%s; fetching it afresh", worker.AsFailure(damage).Cause))
	}
	return isNews
}

// fetchNow prefers a mirror that works, and spends no rejected password. It returns nil if there is none to ask.
func (r *Repo) fetchNow() *Attempt {
	var chosen *Mirror
	for _, mirror := range r.registry.mirrorsOf(r) {
		if failure := mirror.lastFailure(); failure == nil || chosen == nil && failure.Reason != worker.Rejected {
			chosen = mirror
		}
	}
	if chosen == nil {
		return nil
	}
	return chosen.Update()
}
