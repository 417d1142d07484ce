package deploy

import (
	"cmp"
	"errors"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/giturl"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// side has only the remotes that it speaks of. A nil layer has no files.
type side map[*remotes.Remote]*view.Layer

// Diff lists the paths that differ between two environments or commits.
func (d *Deployer) Diff(args bridge.Diff) (Moves, error) {
	rev, report := d.current(), Moves{Errors: d.remotes.AllFaults()}
	old, next, err := d.sidesOf(rev, args)
	if err != nil {
		return report, err
	}
	isComparable := false
	for _, remote := range d.remotes.All {
		before, isInOld := old[remote]
		after, isInNext := next[remote]
		if !isInOld || !isInNext {
			continue
		}
		isComparable = true
		difference, err := compare(remote, before, after, true)
		if err != nil {
			return report, err
		}
		if difference.Old != difference.New || len(difference.Added)+len(difference.Removed)+len(difference.Modified) > 0 {
			report.Add(remote.Key(), difference)
		}
	}
	if !isComparable && len(report.Errors) == 0 {
		return report, fmt.Errorf("%s and %s are of different remotes. Give two commits of one", args.Old, args.New)
	}
	return report, nil
}

func compare(r *remotes.Remote, old, next *view.Layer, withPaths bool) (difference bridge.Difference, err error) {
	from, to := revision.CommitOf(old), revision.CommitOf(next)
	difference.Change = bridge.Change{Old: from.Text(), New: to.Text()}
	if from != to {
		described, _ := r.Mirror.Describe([]store.ID{from, to}) // the ids still tell
		difference.OldSubject, difference.NewSubject = bridge.Printable(described[from].Subject), bridge.Printable(described[to].Subject)
	}
	if withPaths {
		var paths view.Difference
		paths, err = view.Diff(old, next)
		difference.Added, difference.Removed = bridge.AllPrintable(paths.Added), bridge.AllPrintable(paths.Removed)
		difference.Modified = bridge.AllPrintable(paths.Modified)
	}
	return difference, err
}

func (d *Deployer) sidesOf(rev *revision.Revision, args bridge.Diff) (old, next side, err error) {
	if args.New == "" {
		if !d.isKnownEnv(rev, args.Old) {
			return nil, nil, fmt.Errorf("there is no environment %q. Give one, or two environments or commits", args.Old)
		}
		past, err := d.pastOf(rev, args.Old, d.remotes.All, nil, false)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot compare %q with its past: %w", args.Old, err)
		}
		serving := map[*remotes.Remote]history.Served{}
		for _, remote := range d.remotes.All {
			if then, isKnown := past.Serving[remote.ID]; isKnown {
				serving[remote] = then
			}
		}
		if old, err = sideAt(rev, args.Old, serving); err == nil {
			next, err = d.sideOf(rev, args.Old, "")
		}
		return old, next, err
	}
	env := args.Env
	for _, name := range []string{args.Old, args.New} {
		if d.isKnownEnv(rev, name) {
			env = cmp.Or(env, name)
		}
	}
	if old, err = d.sideOf(rev, args.Old, cmp.Or(env, config.BaseEnv)); err == nil {
		next, err = d.sideOf(rev, args.New, cmp.Or(env, config.BaseEnv))
	}
	return old, next, err
}

// sideOf takes an environment, or a commit and the environment that it is to be seen in.
func (d *Deployer) sideOf(rev *revision.Revision, name, env string) (layers side, err error) {
	if d.isKnownEnv(rev, name) {
		layers = side{}
		for _, s := range rev.Remotes {
			if layers[s.Remote], err = s.Served(name); err != nil {
				return nil, err
			}
		}
		return layers, nil
	}
	if !config.IsCommitPrefix(name) {
		return nil, fmt.Errorf("%.50q is neither an environment nor a commit id. salt-run gitsnap.history lists both", giturl.Redact(name))
	}
	found, _, err := d.findCommit(rev, env, name, d.remotes.All)
	if err != nil {
		return nil, err
	}
	return sideAt(rev, env, found)
}

// sideAt serves nothing, so it asks for no check.
func sideAt(rev *revision.Revision, env string, serving map[*remotes.Remote]history.Served) (side, error) {
	layers := side{}
	for remote, served := range serving {
		m, tip := remote.Mirror, served.Tip
		if tip.Commit.IsZero() {
			layers[remote] = nil
			continue
		}
		if m.Manifest() != nil {
			tip, _ = remote.Locate(m.Manifest(), served) // it is then not there
		}
		if tip.Commit.IsZero() || m.Manifest() == nil {
			return nil, remote.Wrap(fmt.Errorf("commit %s is no longer in the cache", served.Tip.Commit.Short()))
		}
		if refusal := tip.Refusal(remote.Policy); refusal != "" {
			return nil, remote.Wrap(errors.New(refusal))
		}
		layers[remote] = rev.Of(remote).At(env, tip)
	}
	return layers, nil
}
