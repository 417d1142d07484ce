package revision

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// For returns the revision as a minion gets it, with its trials applied. That has the same name, so a run keeps its trials too.
func (rev *Revision) For(minion string) *Revision {
	trials, key := rev.Pins.TrialsOf(minion), ""
	if len(trials) == 0 {
		return rev
	}
	for _, trial := range trials {
		key += trial.ID
	}
	tried, isMade := rev.tried.Load(key)
	if !isMade {
		tried, _ = rev.tried.LoadOrStore(key, rev.withTrials(trials))
	}
	return tried.(*Revision)
}

// Tried returns the minions that are in any trial.
func (rev *Revision) Tried() []string { return rev.Pins.Tried() }

func (rev *Revision) withTrials(trials []pin.Trial) *Revision {
	tried := &Revision{Pins: rev.Pins, builder: rev.builder, instead: rev.instead, rechecks: rev.rechecks, untried: rev}
	for _, s := range rev.Remotes {
		own := &State{Remote: s.Remote, Manifest: s.Manifest, Repo: s.Repo, revision: tried}
		if refs := s.triedRefs(trials); len(refs) > 0 {
			own.Repo = new(*s.Repo)
			own.Repo.Tried = refs
		}
		tried.Remotes = append(tried.Remotes, own)
	}
	tried.mapEnvs(rev.Fileserver)
	return tried
}

func (s *State) triedRefs(trials []pin.Trial) map[string]view.PinnedRef {
	const fix = "Run salt-run gitsnap.try again, or gitsnap.untry"
	refs := map[string]view.PinnedRef{}
	for _, trial := range trials {
		if served, isTried := trial.Serving[s.ID]; isTried {
			refs[trial.Env] = pinnedRef(s.Remote, s.Manifest, served, func(commit store.ID, cause string) error {
				return fmt.Errorf("this minion is trying %q as %q, and its commit %s cannot be served: %s. %s", trial.Ref, trial.Env, commit.Short(), cause, fix)
			})
		} else if lost := s.revision.builder.Remotes.LostEntries(s.Remote, trial.Pin); len(lost) > 0 {
			err := fmt.Errorf("this minion is trying %q of %s, which the config no longer has, and this new entry has not taken its place. %s",
				trial.Ref, config.DescribeEntry(lost[0]), fix)
			refs[trial.Env] = view.PinnedRef{Ref: func() (store.Ref, error) { return store.Ref{}, err }}
		}
	}
	return refs
}

// addTrials writes who gets what, which does not depend on the commands that led to it.
func (rev *Revision) addTrials(sum io.Writer) {
	lines := map[string]bool{}
	for _, trial := range rev.Pins.AllTrials() {
		var commits []store.ID
		for _, s := range rev.Remotes {
			commits = append(commits, trial.Serving[s.ID].Tip.Commit)
		}
		name := NameOf(commits)
		for _, minion := range trial.Minions {
			lines[fmt.Sprintf("%q %q %s\n", minion, trial.Env, name)] = true
		}
	}
	for _, line := range slices.Sorted(maps.Keys(lines)) {
		_, _ = io.WriteString(sum, line)
	}
}
