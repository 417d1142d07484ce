package verify

import (
	"fmt"
	"slices"

	"gitsnap/internal/fault"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/verify/signature"
)

// Asker says who wants a commit that no ref has led to.
type Asker int

// Each Asker has a queue of its own for validate, so that no minion holds up an operator.
const (
	// ByMinion is for a commit id as an environment.
	ByMinion Asker = iota
	// ByOperator is for a commit that the config, a pin or a command names.
	ByOperator
)

// Check returns what a tip serves by itself, and never waits for the validate command. If that has
// yet to see the commit, it runs in the background, and the error says so. The signature must be good by today's keys.
func (v *Verifier) Check(tip store.Tip, asker Asker) (store.Ref, error) {
	ref, check, err := v.checkOrStart(tip, asker)
	if check != nil {
		err = fmt.Errorf("commit %s is being checked by validate. Try again when that has ended", tip.Commit.Short())
	}
	return ref, err
}

// AwaitCheck is Check for an operator, who waits for the command.
func (v *Verifier) AwaitCheck(tip store.Tip) (store.Ref, error) {
	if v != nil {
		v.unchecked.Remove(tip.Commit)
	}
	for {
		ref, check, err := v.checkOrStart(tip, ByOperator)
		if check == nil {
			return ref, err
		}
		if err := check.Wait(); err != nil {
			return store.Ref{}, err
		}
	}
}

// CheckServed is Check for a commit that has been served. Only its signature can refuse it: if the validate command
// fails on it, the Ref has the commit and the Fault. wasValidated says that it was served under these very checks.
func (v *Verifier) CheckServed(tip store.Tip, wasValidated bool) (store.Ref, error) {
	ref := tip.Ref()
	if v == nil {
		return ref, nil
	}
	result, err := v.resultWithoutCommand(tip, wasValidated)
	switch {
	case err != nil:
		return store.Ref{}, err
	case result.Refusal != "":
		signed, err := v.checkSignature(tip, signature.Load(v.checks().Signers))
		if err != nil || signed.Refusal != "" {
			return store.Ref{Fault: signed.Fault(tip)}, err
		}
		ref.Fault, ref.Output = result.Fault(tip), result.Output
	case v.awaitsCommand(result):
		_, err := v.startCheck(tip, ByOperator)
		ref.Pending = err == nil
		if err != nil {
			ref.Fault = err.Error()
		}
	}
	return ref, nil
}

func (v *Verifier) checkOrStart(tip store.Tip, asker Asker) (store.Ref, *repo.Attempt, error) {
	if v == nil {
		return tip.Ref(), nil, nil
	}
	result, err := v.resultWithoutCommand(tip, false)
	if err != nil {
		return store.Ref{}, nil, err
	}
	if v.awaitsCommand(result) {
		check, err := v.startCheck(tip, asker)
		return store.Ref{}, check, err
	}
	if asker == ByOperator && result.Validated && result.Lacked == "" {
		_ = v.repo.Store.KeepValidated(v.policy, tip.Commit) // without it, the command runs again after a restart
	}
	return refOf(tip, result), nil, nil
}

func (v *Verifier) awaitsCommand(result store.CheckResult) bool {
	return result.Refusal == "" && !result.Validated && v.checks().Validate != ""
}

func refOf(tip store.Tip, result store.CheckResult) store.Ref {
	if result.Refusal != "" {
		return store.Ref{Fault: result.Fault(tip), Output: result.Output}
	}
	return tip.Ref()
}

// resultWithoutCommand checks the signature if need be, and adds what is known of the command.
func (v *Verifier) resultWithoutCommand(tip store.Tip, wasValidated bool) (store.CheckResult, error) {
	checks, manifest := v.checks(), v.repo.Manifest()
	trust := signature.Load(checks.Signers)
	published, isPublished := manifest.Results(v.policy)[tip.Object]
	if isPublished && published.Trust == trust.Digest() {
		return published, nil
	}
	result, err := v.checkSignature(tip, trust)
	if err != nil || result.Refusal != "" {
		return result, err
	}
	if wasValidated || slices.Contains(manifest.Validated(v.policy), tip.Commit) {
		result.Validated = true
		return result, nil
	}
	run, _ := v.runs.Get(tip.Commit)
	if published.Validated {
		run = published
	}
	return run, nil
}

func (v *Verifier) checkSignature(tip store.Tip, trust signature.Trust) (store.CheckResult, error) {
	if result, isKnown := v.signed.Get(tip.Object); isKnown && result.Trust == trust.Digest() {
		return result, nil
	}
	refusals, err := checkSignatures(v.ctx, v.repo, trust, []store.Tip{tip})
	if err != nil {
		return store.CheckResult{}, cannotCheck(tip, err)
	}
	result := store.CheckResult{Trust: trust.Digest(), Refusal: refusals[0]}
	v.signed.Add(tip.Object, result)
	return result, nil
}

func cannotCheck(tip store.Tip, err error) error {
	return fmt.Errorf("commit %s cannot be checked: %s", tip.Commit.Short(), fault.Of(err).Error())
}
