package pin

import (
	"reflect"
	"slices"
)

// OverruledBy returns the set that an orchestration is to go on with, which began with s. It takes from
// the present one what must not wait for its end: each way back, and who is in which trial. It takes no newer commit.
func (s *Set) OverruledBy(present *Set) *Set {
	next := s.Clone()
	for env, held := range present.All() {
		if (held.Lends || held.GoesBack) && !reflect.DeepEqual(held, s.All()[env]) {
			next.Envs[env] = held.Clone()
		}
	}
	for env, commits := range present.AllBad() {
		for _, commit := range commits {
			next.Mark(env, commit)
		}
	}
	next.Trials = nil
	for _, trial := range present.AllTrials() {
		trial = trial.Clone()
		if i := slices.IndexFunc(s.AllTrials(), func(old Trial) bool { return old.ID == trial.ID }); i >= 0 && !present.hasBad(s.Trials[i]) {
			old := s.Trials[i].Clone()
			trial.Pin, trial.Stuck = old.Pin, old.Stuck
		}
		next.Trials = append(next.Trials, trial)
	}
	return next
}

func (s *Set) hasBad(trial Trial) bool {
	for _, served := range trial.Serving {
		if slices.Contains(s.AllBad()[trial.Env], served.Tip.Commit) {
			return true
		}
	}
	return false
}
