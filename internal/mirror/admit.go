package mirror

import (
	"cmp"
	"fmt"
	"slices"

	"gitsnap/internal/signature"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxAskedChecks bounds the commits that requests can have waiting for one validate command.
const maxAskedChecks = 8

// Asker says who wants a commit that no ref has led to.
type Asker int

// Each Asker has a queue of its own for validate, so that no minion holds up an operator.
const (
	// ByMinion is for a commit id as an environment.
	ByMinion Asker = iota
	// ByOperator is for a commit that the config, a pin or a command names.
	ByOperator
)

// Admit returns what a tip serves by itself, and never waits for the validate command. If that has
// yet to see the commit, it runs in the background, and the error says so. The signature must be good by today's keys.
func (w *Warden) Admit(tip store.Tip, asker Asker) (store.Ref, error) {
	ref, check, err := w.admit(tip, asker)
	if check != nil {
		err = fmt.Errorf("commit %s is being checked by validate. Try again when that has ended", tip.Commit.Short())
	}
	return ref, err
}

// AwaitAdmit is Admit for an operator, who waits for the command.
func (w *Warden) AwaitAdmit(tip store.Tip) (store.Ref, error) {
	if w != nil {
		w.unchecked.Remove(tip.Commit)
	}
	for {
		ref, check, err := w.admit(tip, ByOperator)
		if check == nil {
			return ref, err
		}
		if err := check.Wait(); err != nil {
			return store.Ref{}, err
		}
	}
}

// Readmit is Admit for a commit that has been served. Only its signature can refuse it: if the validate command
// fails on it, the Ref has the commit and the Problem. wasValidated says that it was served under this very guard.
func (w *Warden) Readmit(tip store.Tip, wasValidated bool) (store.Ref, error) {
	ref := tip.Ref()
	if w == nil {
		return ref, nil
	}
	verdict, err := w.verdictWithoutCommand(tip, wasValidated)
	switch {
	case err != nil:
		return store.Ref{}, err
	case verdict.Refusal != "":
		signed, err := w.checkSignature(tip, signature.Load(w.guard().Signers))
		if err != nil || signed.Refusal != "" {
			return store.Ref{Problem: signed.Problem(tip)}, err
		}
		ref.Problem, ref.Output = verdict.Problem(tip), verdict.Output
	case w.awaitsCommand(verdict):
		_, err := w.startCheck(tip, ByOperator)
		if ref.Pending = err == nil; err != nil {
			ref.Problem = err.Error()
		}
	}
	return ref, nil
}

func (w *Warden) admit(tip store.Tip, asker Asker) (store.Ref, *Attempt, error) {
	if w == nil {
		return tip.Ref(), nil, nil
	}
	verdict, err := w.verdictWithoutCommand(tip, false)
	if err != nil {
		return store.Ref{}, nil, err
	}
	if w.awaitsCommand(verdict) {
		check, err := w.startCheck(tip, asker)
		return store.Ref{}, check, err
	}
	if asker == ByOperator && verdict.Validated && verdict.Lacked == "" {
		_ = w.repo.store.KeepValidated(w.policy, tip.Commit) // without it, the command runs again after a restart
	}
	return refOf(tip, verdict), nil, nil
}

func (w *Warden) awaitsCommand(verdict store.Verdict) bool {
	return verdict.Refusal == "" && !verdict.Validated && w.guard().Validate != ""
}

func refOf(tip store.Tip, verdict store.Verdict) store.Ref {
	if verdict.Refusal != "" {
		return store.Ref{Problem: verdict.Problem(tip), Output: verdict.Output}
	}
	return tip.Ref()
}

// verdictWithoutCommand checks the signature if need be, and adds what is known of the command.
func (w *Warden) verdictWithoutCommand(tip store.Tip, wasValidated bool) (store.Verdict, error) {
	guard, manifest := w.guard(), w.repo.Manifest()
	trust := signature.Load(guard.Signers)
	published, isPublished := manifest.Verdicts(w.policy)[tip.Object]
	if isPublished && published.Trust == trust.Digest() {
		return published, nil
	}
	verdict, err := w.checkSignature(tip, trust)
	if err != nil || verdict.Refusal != "" {
		return verdict, err
	}
	if wasValidated || slices.Contains(manifest.Validated(w.policy), tip.Commit) {
		verdict.Validated = true
		return verdict, nil
	}
	run, _ := w.runs.Get(tip.Commit)
	if published.Validated {
		run = published
	}
	return run, nil
}

func (w *Warden) checkSignature(tip store.Tip, trust signature.Trust) (store.Verdict, error) {
	if verdict, isKnown := w.signed.Get(tip.Object); isKnown && verdict.Trust == trust.Digest() {
		return verdict, nil
	}
	refusals, err := w.repo.checkSignatures(w.ctx, trust, []store.Tip{tip})
	if err != nil {
		return store.Verdict{}, cannotCheck(tip, err)
	}
	verdict := store.Verdict{Trust: trust.Digest(), Refusal: refusals[0]}
	w.signed.Add(tip.Object, verdict)
	return verdict, nil
}

func cannotCheck(tip store.Tip, err error) error {
	return fmt.Errorf("commit %s cannot be checked: %s", tip.Commit.Short(), worker.AsFailure(err).Error())
}

// startCheck returns the run of the command for a commit. After one that could not be made, it reports that once.
func (w *Warden) startCheck(tip store.Tip, asker Asker) (*Attempt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := &w.queues[asker]
	if check := cmp.Or(queue.checks[tip.Commit], w.queues[ByOperator].checks[tip.Commit]); check != nil {
		return check, nil
	}
	if failure, hasFailed := w.unchecked.Get(tip.Commit); hasFailed {
		w.unchecked.Remove(tip.Commit)
		return nil, failure
	}
	if asker == ByMinion && len(queue.checks) >= maxAskedChecks {
		return nil, fmt.Errorf("commit %s has not been checked, and %d other commits are waiting for validate. Try again later, or tag it",
			tip.Commit.Short(), maxAskedChecks)
	}
	check := newAttempt(w.ctx)
	queue.checks[tip.Commit] = check
	queue.waiting = append(queue.waiting, tip)
	nudge(queue.wake)
	return check, nil
}

// checkQueue holds the commits that wait for the command. It is guarded by the Warden's mutex.
type checkQueue struct {
	waiting []store.Tip
	// checks also has the one that is under way.
	checks map[store.ID]*Attempt
	wake   chan struct{}
}

func (w *Warden) runChecks(queue *checkQueue) {
	for {
		select {
		case <-queue.wake:
		case <-w.ctx.Done():
			return
		}
		w.mu.Lock()
		tips := queue.waiting
		queue.waiting = nil
		w.mu.Unlock()
		for _, tip := range tips {
			err := w.check(tip)
			w.mu.Lock()
			check := queue.checks[tip.Commit]
			delete(queue.checks, tip.Commit)
			w.mu.Unlock()
			check.err = err
			close(check.done)
		}
		w.repo.registry.OnChange()
	}
}

// check looks at the signature again, since the keys may have changed while the commit waited.
func (w *Warden) check(tip store.Tip) error {
	verdict, err := w.verdictWithoutCommand(tip, false)
	if err != nil || !w.awaitsCommand(verdict) {
		return err
	}
	verdict, err = w.validate(tip)
	if err == nil {
		w.runs.Add(tip.Commit, verdict)
		return nil
	}
	err = cannotCheck(tip, err)
	if w.ctx.Err() == nil {
		w.unchecked.Add(tip.Commit, err)
		w.repo.warn(err.Error())
	}
	return err
}
