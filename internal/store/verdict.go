package store

import (
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
)

// Verdict is what a policy's guard made of one tip.
type Verdict struct {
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

// Problem says why the tip is not served, or is empty.
func (v Verdict) Problem(tip Tip) string {
	if v.Refusal == "" {
		return ""
	}
	return fmt.Sprintf("commit %s is refused: %s", tip.Commit.Short(), v.Refusal)
}

// Verdicts returns a policy's by Tip.Object. The caller must not change them.
func (m *Manifest) Verdicts(policy config.Policy) map[ID]Verdict {
	return m.retained(policy).Verdicts
}

// Judge publishes verdicts. As with a fetch, a ref that they refuse keeps what it served.
func (s *Store) Judge(policy config.Policy, verdicts map[ID]Verdict) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.Current()
	next := *current.retaining(policy, nil)
	policies := slices.Clone(next.Retained)
	judged := &policies[next.retainedIndex(policy)]
	judged.Verdicts = map[ID]Verdict{}
	maps.Copy(judged.Verdicts, current.Verdicts(policy))
	maps.Copy(judged.Verdicts, verdicts)
	next.inherit(current, policies)
	return s.swap(&next)
}

// maxValidated is far more than a config and its pins name at once.
const maxValidated = 256

// Validated returns what KeepValidated has recorded for a policy.
func (m *Manifest) Validated(policy config.Policy) []ID { return m.retained(policy).Validated }

// Unvalidated returns what NoteValidatedLFS has left for a policy.
func (m *Manifest) Unvalidated(policy config.Policy) []ID { return m.retained(policy).Unvalidated }

func (m *Manifest) retained(policy config.Policy) Retained {
	if i := m.retainedIndex(policy); i >= 0 {
		return m.Retained[i]
	}
	return Retained{}
}

// KeepValidated records that a commit which need not be a tip has passed the policy's validate command.
func (s *Store) KeepValidated(policy config.Policy, commit ID) error {
	if slices.Contains(s.Current().Validated(policy), commit) {
		return nil
	}
	return s.changeRetained(policy, func(kept *Retained) {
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
	return s.changeRetained(policy, func(kept *Retained) { kept.Unvalidated = after(kept.Unvalidated) })
}

func (s *Store) changeRetained(policy config.Policy, change func(*Retained)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := *s.Current().retaining(policy, nil)
	next.Retained = slices.Clone(next.Retained)
	change(&next.Retained[next.retainedIndex(policy)])
	return s.swap(&next)
}

// verdictsOnRefs drops those on tips that no ref has any more.
func (m *Manifest) verdictsOnRefs(verdicts map[ID]Verdict) map[ID]Verdict {
	if len(verdicts) == 0 {
		return nil
	}
	kept := map[ID]Verdict{}
	for _, tip := range m.Refs {
		if verdict, isJudged := verdicts[tip.Object]; isJudged {
			kept[tip.Object] = verdict
		}
	}
	return kept
}
