package repo

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
)

// The pause after a fetch that did not help doubles, or a commit that the remote has lost would be fetched for ever.
const minRepairPause, maxRepairPause = time.Minute, time.Hour

// Fetcher is the way to have a store fetched.
type Fetcher interface {
	// Update asks for a fetch that starts after this call.
	Update() *Attempt
	// LastFault is nil unless the last fetch has failed.
	LastFault() *fault.Error
}

// FixLost is the fix for what a fetch has not brought back.
const FixLost = "Push it to the remote again and run salt-run gitsnap.check, or stop using that commit"

// repair is the state of a Repo's way back from damage.
type repair struct {
	mu sync.Mutex
	// attempt is for these packs, and nil if no Fetcher could be asked. Readers wait for it until deadline.
	packs    []string
	attempt  *Attempt
	deadline time.Time

	pause       time.Duration
	pausedUntil time.Time
}

// WithSoundPacks has damaged packs fetched afresh. The reader waits for that as it does for a cold remote.
func (r *Repo) WithSoundPacks(use func(git.Packs) error) error {
	err := r.WithPacks(use)
	if !fault.Is(err, fault.Damaged) {
		return err
	}
	attempt, deadline, isPaused := r.StartRepair(err)
	if !isPaused {
		attempt.WaitUntil(deadline)
		if r.Store.IsDamaged() {
			return r.withFetchFault(err)
		}
		err = r.WithPacks(use)
		if !fault.Is(err, fault.Damaged) {
			return err
		}
		r.pauseRepairs()
	}
	return errors.New(fault.Of(err).Cause + ", and fetching afresh did not bring that back. " + FixLost)
}

// withFetchFault says why damage lasts, if no Fetcher can fetch.
func (r *Repo) withFetchFault(damage error) error {
	var last *fault.Error
	for _, u := range r.allUsers() {
		last = u.fetcher.LastFault()
		if last == nil {
			break
		}
	}
	if last == nil {
		return damage
	}
	return fault.New(fault.Damaged, fault.Of(damage).Cause+", and fetching it again failed: "+last.Cause,
		last.Fix)
}

// StartRepair has damaged packs fetched afresh, unless that has lately been in vain.
func (r *Repo) StartRepair(damage error) (attempt *Attempt, deadline time.Time, isPaused bool) {
	p := &r.repair
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.pausedUntil) {
		return nil, time.Time{}, true
	}
	// A fetch or a check may have marked it first, and the reader is then to wait all the same.
	if packs := r.Manifest().PackNames(); r.MarkDamaged(damage) || !slices.Equal(packs, p.packs) {
		p.packs, p.attempt, p.deadline = packs, r.FetchNow(), time.Now().Add(r.ColdWait)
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

// MarkDamaged reports whether that is new.
func (r *Repo) MarkDamaged(damage error) bool {
	isNew := r.Store.MarkDamaged()
	if isNew {
		r.Warn(fmt.Sprintf("%s; fetching it afresh", fault.Of(damage).Cause))
	}
	return isNew
}

// FetchNow prefers a Fetcher that works, and spends no rejected password. It returns nil if there is none to ask.
func (r *Repo) FetchNow() *Attempt {
	var chosen Fetcher
	for _, u := range r.allUsers() {
		if last := u.fetcher.LastFault(); last == nil || chosen == nil && last.Reason != fault.Rejected {
			chosen = u.fetcher
		}
	}
	if chosen == nil {
		return nil
	}
	return chosen.Update()
}
