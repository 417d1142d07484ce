package daemon

import (
	"cmp"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/history"
	"gitsnap/internal/view"
)

// side is keyed by the index of each remote that it speaks of. A nil layer has no files.
type side map[int]*view.Layer

func (s *session) diff(args bridge.Diff) (bridge.Report[bridge.Difference], error) {
	s.awaitFirstFetch()
	s.daemon.recordHistory()
	g, report := s.current(), newReport[bridge.Difference](s.config, bothHalves)
	old, next, err := s.sidesOf(g, args)
	if err != nil {
		return report, err
	}
	isComparable := false
	for i := range s.remotes {
		before, isInOld := old[i]
		after, isInNext := next[i]
		if !isInOld || !isInNext {
			continue
		}
		isComparable = true
		paths, err := view.Diff(before, after)
		if err != nil {
			return report, err
		}
		change := bridge.Change{Old: idText(s.asServed(i, before).Tip.Commit), New: idText(s.asServed(i, after).Tip.Commit)}
		if change.Old != change.New || len(paths.Added)+len(paths.Removed)+len(paths.Modified) > 0 {
			addTo(&report, s, i, bridge.Difference{
				Change: change, Added: allPrintable(paths.Added), Removed: allPrintable(paths.Removed), Modified: allPrintable(paths.Modified),
			})
		}
	}
	if !isComparable && len(report.Errors) == 0 {
		return report, fmt.Errorf("%s and %s are of different remotes. Give two commits of one", args.Old, args.New)
	}
	return report, nil
}

func (s *session) sidesOf(g *generation, args bridge.Diff) (old, next side, err error) {
	if args.New == "" {
		if !s.isKnownEnv(g, args.Old) {
			return nil, nil, fmt.Errorf("there is no environment %q. Give one, or two environments or commits", args.Old)
		}
		past, err := s.pastOf(g, args.Old, nil)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot compare %q with its past: %w", args.Old, err)
		}
		serving := map[int]history.Served{}
		for i, remote := range s.remotes {
			serving[i] = past.Serving[remote.ID]
		}
		if old, err = s.sideAt(g, args.Old, serving); err == nil {
			next, err = s.sideOf(g, args.Old, "")
		}
		return old, next, err
	}
	env := args.Env
	for _, name := range []string{args.Old, args.New} {
		if s.isKnownEnv(g, name) {
			env = cmp.Or(env, name)
		}
	}
	if old, err = s.sideOf(g, args.Old, cmp.Or(env, config.BaseEnv)); err == nil {
		next, err = s.sideOf(g, args.New, cmp.Or(env, config.BaseEnv))
	}
	return old, next, err
}

// sideOf takes an environment, or a commit and the environment that it is to be seen in.
func (s *session) sideOf(g *generation, name, env string) (layers side, err error) {
	if s.isKnownEnv(g, name) {
		layers = side{}
		for i := 0; i < len(s.remotes) && err == nil; i++ {
			layers[i], err = g.entries[i].Served(name)
		}
		return layers, err
	}
	if !config.IsCommitPrefix(name) {
		return nil, fmt.Errorf("%.50q is neither an environment nor a commit id. salt-run gitsnap.history lists both", config.Redact(name))
	}
	all, _ := s.selectRemotes(bothHalves)
	found, _, err := s.findCommit(g, env, name, all)
	if err != nil {
		return nil, err
	}
	return s.sideAt(g, env, found)
}

// sideAt serves nothing, so it asks for no verdict.
func (s *session) sideAt(g *generation, env string, serving map[int]history.Served) (side, error) {
	layers := side{}
	for i, served := range serving {
		m, remote, tip := s.mirrorAt[i], s.remotes[i], served.Tip
		if layers[i] = nil; tip.Commit.IsZero() {
			continue
		}
		if served.Store != m.Key && m.Manifest() != nil {
			tip, _ = m.FindCommit(m.Manifest(), tip.Commit.String(), true, remote.Source.Limits) // it is then not there
		}
		if tip.Commit.IsZero() || m.Manifest() == nil {
			return nil, fmt.Errorf("remote %s: commit %s is no longer in the cache", remote.Source.URL, served.Tip.Commit.Short())
		}
		if refusal := tip.Refusal(remote.Policy); refusal != "" {
			return nil, fmt.Errorf("remote %s: %s", remote.Source.URL, refusal)
		}
		layers[i] = g.entries[i].At(env, tip)
	}
	return layers, nil
}
