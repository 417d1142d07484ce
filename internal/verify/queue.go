package verify

import (
	"cmp"
	"fmt"

	"gitsnap/internal/repo"
	"gitsnap/internal/store"
)

// maxAskedChecks bounds the commits that requests can have waiting for one validate command.
const maxAskedChecks = 8

// checkQueue holds the commits that wait for the command. It is guarded by the Verifier's mutex.
type checkQueue struct {
	waiting []store.Tip
	// checks also has the one that is under way.
	checks map[store.ID]*repo.Attempt
	wake   chan struct{}
}

// startCheck returns the run of the command for a commit. After one that could not be made, it reports that once.
func (v *Verifier) startCheck(tip store.Tip, asker Asker) (*repo.Attempt, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	queue := &v.queues[asker]
	if check := cmp.Or(queue.checks[tip.Commit], v.queues[ByOperator].checks[tip.Commit]); check != nil {
		return check, nil
	}
	if err, hasFailed := v.unchecked.Get(tip.Commit); hasFailed {
		v.unchecked.Remove(tip.Commit)
		return nil, err
	}
	if asker == ByMinion && len(queue.checks) >= maxAskedChecks {
		return nil, fmt.Errorf("commit %s has not been checked, and %d other commits are waiting for validate. Try again later, or tag it",
			tip.Commit.Short(), maxAskedChecks)
	}
	check := repo.NewAttempt(v.ctx)
	queue.checks[tip.Commit] = check
	queue.waiting = append(queue.waiting, tip)
	nudge(queue.wake)
	return check, nil
}

func (v *Verifier) runChecks(queue *checkQueue) {
	for {
		select {
		case <-queue.wake:
		case <-v.ctx.Done():
			return
		}
		v.mu.Lock()
		tips := queue.waiting
		queue.waiting = nil
		v.mu.Unlock()
		for _, tip := range tips {
			err := v.runCheck(tip)
			v.mu.Lock()
			check := queue.checks[tip.Commit]
			delete(queue.checks, tip.Commit)
			v.mu.Unlock()
			check.Finish(err)
		}
		v.onChange()
	}
}

// runCheck looks at the signature again, since the keys may have changed while the commit waited.
func (v *Verifier) runCheck(tip store.Tip) error {
	result, err := v.resultWithoutCommand(tip, false)
	if err != nil || !v.awaitsCommand(result) {
		return err
	}
	result, err = v.validate(tip)
	if err == nil {
		v.runs.Add(tip.Commit, result)
		return nil
	}
	err = cannotCheck(tip, err)
	if v.ctx.Err() == nil {
		v.unchecked.Add(tip.Commit, err)
		v.repo.Warn(err.Error())
	}
	return err
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
