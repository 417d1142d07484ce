package view

import (
	"cmp"
	"errors"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// Summary is what one entry of the config serves.
type Summary struct {
	Commits map[string]store.ID
	// Refs has the keys of Commits, each with the branch, tag or commit id that gave the commit.
	Refs map[string]string
	// PillarEnvs holds the environments that a pillar entry has a part in.
	PillarEnvs []string
	// Faults are refs that are refused, gone or missing.
	Faults []string
	// Outputs holds what validate has printed, by the refs that it refused, and Pending those that await their check.
	Outputs map[string]string
	Pending []string
	// Advice is set if the entry lacks its base ref, which stock passes over in silence.
	Advice string
}

func newSummary() Summary {
	return Summary{Commits: map[string]store.ID{}, Refs: map[string]string{}, Outputs: map[string]string{}}
}

func (s *Summary) add(remote *config.Remote, key string, found *target, err error) {
	if found != nil && !found.Commit.IsZero() {
		s.Commits[key], s.Refs[key] = found.Commit, found.name
	}
	s.addFault(remote, found, err)
}

func (s *Summary) addFault(remote *config.Remote, found *target, err error) {
	if found != nil {
		err = cmp.Or(err, found.fault(remote))
	}
	ref, isOfRef := errors.AsType[*refError](err)
	switch {
	case isOfRef && ref.Pending:
		if !slices.Contains(s.Pending, ref.name) {
			s.Pending = append(s.Pending, ref.name)
		}
	case err != nil && !slices.Contains(s.Faults, err.Error()):
		s.Faults = append(s.Faults, err.Error())
		if isOfRef && ref.Output != "" {
			s.Outputs[ref.name] = ref.Output
		}
	}
}
