package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/verify/signature"
)

// retryPause is the wait after a check could not be made.
const retryPause = 10 * time.Second

// CheckTips asks for a pass that starts after this call, and ends when each tip has its result.
func (v *Verifier) CheckTips(recheck bool) *repo.Attempt {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.next == nil {
		v.next = repo.NewAttempt(v.ctx)
	}
	v.recheck = v.recheck || recheck
	nudge(v.wake)
	return v.next
}

// Fault returns why the last pass could not be finished, or nil.
func (v *Verifier) Fault() error {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lastErr
}

func (v *Verifier) runPasses() {
	var retry <-chan time.Time
	for {
		select {
		case <-v.wake:
		case <-retry:
		case <-v.ctx.Done():
			return
		}
		v.mu.Lock()
		attempt, recheck := cmp.Or(v.next, repo.NewAttempt(v.ctx)), v.recheck
		v.next, v.recheck = nil, false
		v.mu.Unlock()

		err := v.pass(recheck)
		if v.ctx.Err() != nil {
			return
		}
		retry = nil
		if err != nil {
			retry = time.After(retryPause)
			err = fmt.Errorf("remote %s: its new commits cannot be checked, and are not served: %w", v.repo.URL(), fault.Of(err))
		}
		v.record(err)
		attempt.Finish(err)
	}
}

func (v *Verifier) record(err error) {
	v.mu.Lock()
	isNew := fmt.Sprint(err) != fmt.Sprint(v.lastErr)
	v.lastErr = err
	v.mu.Unlock()
	if isNew && err != nil {
		v.repo.Log.Error(err.Error())
	}
	if isNew {
		v.onChange()
	}
}

// pass looks at the newest manifest after each step, so a push to a named ref overtakes a long list of tags.
func (v *Verifier) pass(recheck bool) error {
	if recheck {
		v.signed.Purge()
	}
	for _, commit := range v.runs.Keys() {
		if run, _ := v.runs.Peek(commit); recheck && !run.Validated || v.isOutdated(run) {
			v.runs.Remove(commit)
		}
	}
	checked := map[store.ID]bool{}
	for v.repo.Manifest() != nil {
		manifest := v.repo.Manifest()
		trust, earlier := signature.Load(v.checks().Signers), manifest.Results(v.policy)
		digest := trust.Digest()
		tips := v.tipsInOrder(manifest, func(tip store.Tip) bool {
			result, isChecked := earlier[tip.Object]
			return !isChecked || result.Trust != digest || !checked[tip.Object] && (recheck && result.Refusal != "" || v.isOutdated(result))
		})
		if len(tips) == 0 {
			break
		}
		passed := map[store.ID]store.CheckResult{}
		for _, tip := range manifest.Refs {
			if result := earlier[tip.Object]; result.Validated && !v.isOutdated(result) {
				passed[tip.Commit] = result
			}
		}
		results, err := v.checkSome(trust, tips, passed)
		if err != nil {
			return err
		}
		if err := v.repo.Store.SetResults(v.policy, results); err != nil {
			return fault.OfWrite(err)
		}
		for id := range results {
			checked[id] = true
		}
		v.onChange()
	}
	return nil
}

// tipsInOrder returns the due tips that an entry can serve: those that are named, then branches, then tags.
func (v *Verifier) tipsInOrder(manifest *store.Manifest, isDue func(store.Tip) bool) []store.Tip {
	entries := v.allEntries()
	var named, others []store.Tip
	for _, ref := range slices.Sorted(maps.Keys(manifest.Refs)) {
		switch tip := manifest.Refs[ref]; {
		case tip.Commit.IsZero() || tip.Refusal(v.policy) != "" || !isDue(tip):
		case slices.ContainsFunc(entries, func(r *config.Remote) bool { return r.Names(ref) }):
			named = append(named, tip)
		case slices.ContainsFunc(entries, func(r *config.Remote) bool { return r.MayServe(ref) }):
			others = append(others, tip)
		}
	}
	return append(named, others...)
}

// checkSome returns results on the first tips, and stops after one run of the validate command. That never
// sees a commit whose signature is refused, or one that has a result in passed.
func (v *Verifier) checkSome(trust signature.Trust, tips []store.Tip, passed map[store.ID]store.CheckResult) (map[store.ID]store.CheckResult, error) {
	hasCommand := v.checks().Validate != ""
	needsRun := func(tip store.Tip) bool { return hasCommand && !passed[tip.Commit].Validated }
	count := 1
	for count < min(len(tips), maxSignatures) && !needsRun(tips[count-1]) {
		count++
	}
	tips = tips[:count]

	refusals, err := checkSignatures(v.ctx, v.repo, trust, tips)
	if err != nil {
		return nil, err
	}
	results, digest := map[store.ID]store.CheckResult{}, trust.Digest()
	for i, tip := range tips {
		result := passed[tip.Commit]
		result.Refusal = refusals[i]
		if result.Refusal == "" && needsRun(tip) {
			result, err = v.validate(tip)
			if err != nil {
				return nil, err
			}
			v.runs.Add(tip.Commit, result) // for when the ref has moved on
		}
		result.Trust = digest
		results[tip.Object] = result
	}
	return results, nil
}
