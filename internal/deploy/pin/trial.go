package pin

import (
	"maps"
	"slices"
	"time"
)

// Trial is a pin for some minions. Its Serving has only the entries that take part, and moves with its ref.
type Trial struct {
	Pin
	// ID tells it from a later trial of the same ref.
	ID  string `json:"id"`
	Env string `json:"env"`
	// Ref is a branch or a tag as it was typed, or with IsCommit a commit's whole id.
	Ref      string `json:"ref"`
	IsCommit bool   `json:"is_commit,omitempty"`
	// IsClosed says that its remotes were named, so that no other joins it on getting the ref.
	IsClosed bool `json:"closed,omitempty"`
	// Minions is sorted, and is never changed in place.
	Minions []string  `json:"minions"`
	Ends    time.Time `json:"ends"`
	// Stuck says, by entry, why the newest commit of the ref is not served.
	Stuck map[string]string `json:"stuck,omitempty"`
}

// Clone returns a trial that may be changed.
func (t Trial) Clone() Trial {
	t.Pin, t.Stuck = t.Pin.Clone(), maps.Clone(t.Stuck)
	if len(t.Stuck) == 0 {
		t.Stuck = nil
	}
	return t
}

// Has reports whether a minion is in the trial.
func (t Trial) Has(minion string) bool {
	_, isIn := slices.BinarySearch(t.Minions, minion)
	return isIn
}

// AllTrials returns the trials, with the oldest first.
func (s *Set) AllTrials() []Trial {
	if s == nil {
		return nil
	}
	return s.Trials
}

// TrialsOf returns those that a minion is in.
func (s *Set) TrialsOf(minion string) (trials []Trial) {
	for _, trial := range s.AllTrials() {
		if trial.Has(minion) {
			trials = append(trials, trial)
		}
	}
	return trials
}

// Tried returns the minions that are in any trial, sorted.
func (s *Set) Tried() (minions []string) {
	for _, trial := range s.AllTrials() {
		minions = append(minions, trial.Minions...)
	}
	slices.Sort(minions)
	return slices.Compact(minions)
}

// EndTrials removes some whole trials, and returns them.
func (s *Set) EndTrials(isOver func(Trial) bool) []Trial {
	return s.Untry(func(t Trial, _ string) bool { return isOver(t) })
}

// Untry takes minions out of trials. It returns each trial that has lost some, with only those.
func (s *Set) Untry(leaves func(t Trial, minion string) bool) (left []Trial) {
	trials := s.Trials
	s.Trials = nil
	for _, trial := range trials {
		staying, leaving := trial, trial
		staying.Minions, leaving.Minions = nil, nil
		for _, minion := range trial.Minions {
			if leaves(trial, minion) {
				leaving.Minions = append(leaving.Minions, minion)
			} else {
				staying.Minions = append(staying.Minions, minion)
			}
		}
		if len(staying.Minions) > 0 {
			s.Trials = append(s.Trials, staying)
		}
		if len(leaving.Minions) > 0 {
			left = append(left, leaving)
		}
	}
	return left
}
