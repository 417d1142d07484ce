package store

import (
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
)

// CheckResult is what a policy's checks made of one tip.
type CheckResult struct {
	// Trust is the digest of the keys that the signature was checked against.
	Trust string `json:"trust,omitempty"`
	// Validated says that the validate command has passed it, which no change of keys undoes.
	Validated bool `json:"validated,omitempty"`
	// Lacked lists the LFS pointers whose content had not arrived when the command ran.
	Lacked IDList `json:"lacked,omitempty"`
	// Refusal is the cause and the fix, or empty. Output is what a failed command printed.
	Refusal string `json:"refusal,omitempty"`
	Output  string `json:"output,omitempty"`
}

// Fault says why the tip is not served, or is empty.
func (r CheckResult) Fault(tip Tip) string {
	if r.Refusal == "" {
		return ""
	}
	return fmt.Sprintf("commit %s is refused: %s", tip.Commit.Short(), r.Refusal)
}

// Results returns a policy's by Tip.Object. The caller must not change them.
func (m *Manifest) Results(policy config.Policy) map[ID]CheckResult {
	return m.kept(policy).Results
}

// SetResults publishes results. As with a fetch, a ref that they refuse keeps what it served.
func (s *Store) SetResults(policy config.Policy, results map[ID]CheckResult) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.Current()
	next := *current.keeping(policy, nil)
	policies := slices.Clone(next.Kept)
	checked := &policies[next.keptIndex(policy)]
	checked.Results = cloneMap(current.Results(policy))
	maps.Copy(checked.Results, results)
	next.inherit(current, policies)
	return s.swap(&next)
}

// maxValidated is far more than a config and its pins name at once.
const maxValidated = 256

// Validated returns what KeepValidated has recorded for a policy.
func (m *Manifest) Validated(policy config.Policy) []ID { return m.kept(policy).Validated }

// Unvalidated returns what NoteValidatedLFS has left for a policy.
func (m *Manifest) Unvalidated(policy config.Policy) []ID { return m.kept(policy).Unvalidated }

func (m *Manifest) kept(policy config.Policy) Kept {
	if i := m.keptIndex(policy); i >= 0 {
		return m.Kept[i]
	}
	return Kept{}
}

// KeepValidated records that a commit which need not be a tip has passed the policy's validate command.
func (s *Store) KeepValidated(policy config.Policy, commit ID) error {
	if slices.Contains(s.Current().Validated(policy), commit) {
		return nil
	}
	return s.changeKept(policy, func(kept *Kept) {
		kept.Validated = append([]ID{commit}, kept.Validated[:min(len(kept.Validated), maxValidated-1)]...)
	})
}

// NoteValidatedLFS takes the LFS pointers of a commit that has passed the command, each with whether the command saw its content.
func (s *Store) NoteValidatedLFS(policy config.Policy, wasSeen map[ID]bool) error {
	after := func(before []ID) []ID {
		pointers := slices.DeleteFunc(slices.Clone(before), func(pointer ID) bool { return wasSeen[pointer] })
		for pointer, isSeen := range wasSeen {
			if !isSeen && !slices.Contains(before, pointer) {
				pointers = append(pointers, pointer)
			}
		}
		return pointers
	}
	if before := s.Current().Unvalidated(policy); slices.Equal(before, after(before)) {
		return nil
	}
	return s.changeKept(policy, func(kept *Kept) { kept.Unvalidated = after(kept.Unvalidated) })
}

func (s *Store) changeKept(policy config.Policy, change func(*Kept)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := *s.Current().keeping(policy, nil)
	next.Kept = slices.Clone(next.Kept)
	change(&next.Kept[next.keptIndex(policy)])
	return s.swap(&next)
}

// resultsOnRefs drops those on tips that no ref has any more.
func (m *Manifest) resultsOnRefs(results map[ID]CheckResult) map[ID]CheckResult {
	if len(results) == 0 {
		return nil
	}
	kept := map[ID]CheckResult{}
	for _, tip := range m.Refs {
		if result, isChecked := results[tip.Object]; isChecked {
			kept[tip.Object] = result
		}
	}
	return kept
}
