package deploy

import (
	"cmp"
	"errors"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// side is keyed by the index of each remote that it speaks of. A nil layer has no files.
type side map[int]*view.Layer

// Diff lists the paths that differ between two environments or commits.
func (d *Deployer) Diff(args bridge.Diff) (Moves, error) {
	rev, report := d.Current(), NewReport[bridge.Difference](d.Config, BothHalves)
	old, next, err := d.sidesOf(rev, args)
	if err != nil {
		return report, err
	}
	isComparable := false
	for i, remote := range d.Remotes {
		before, isInOld := old[i]
		after, isInNext := next[i]
		if !isInOld || !isInNext {
			continue
		}
		isComparable = true
		difference, err := remote.difference(before, after, true)
		if err != nil {
			return report, err
		}
		if difference.Old != difference.New || len(difference.Added)+len(difference.Removed)+len(difference.Modified) > 0 {
			Add(&report, remote, difference)
		}
	}
	if !isComparable && len(report.Errors) == 0 {
		return report, fmt.Errorf("%s and %s are of different remotes. Give two commits of one", args.Old, args.New)
	}
	return report, nil
}

func (r Remote) difference(old, next *view.Layer, withPaths bool) (difference bridge.Difference, err error) {
	from, to := commitOf(old, nil), commitOf(next, nil)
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

func (d *Deployer) sidesOf(rev *Revision, args bridge.Diff) (old, next side, err error) {
	if args.New == "" {
		if !d.isKnownEnv(rev, args.Old) {
			return nil, nil, fmt.Errorf("there is no environment %q. Give one, or two environments or commits", args.Old)
		}
		all, _ := d.Select(BothHalves)
		past, err := d.pastOf(rev, args.Old, all, nil, false)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot compare %q with its past: %w", args.Old, err)
		}
		serving := map[int]history.Served{}
		for i, remote := range d.Remotes {
			if then, isKnown := past.Serving[remote.ID]; isKnown {
				serving[i] = then
			}
		}
		if old, err = d.sideAt(rev, args.Old, serving); err == nil {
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
func (d *Deployer) sideOf(rev *Revision, name, env string) (layers side, err error) {
	if d.isKnownEnv(rev, name) {
		layers = side{}
		for i := 0; i < len(d.Remotes) && err == nil; i++ {
			layers[i], err = rev.Entries[i].Served(name)
		}
		return layers, err
	}
	if !config.IsCommitPrefix(name) {
		return nil, fmt.Errorf("%.50q is neither an environment nor a commit id. salt-run gitsnap.history lists both", config.Redact(name))
	}
	all, _ := d.Select(BothHalves)
	found, _, err := d.findCommit(rev, env, name, all)
	if err != nil {
		return nil, err
	}
	return d.sideAt(rev, env, found)
}

// sideAt serves nothing, so it asks for no verdict.
func (d *Deployer) sideAt(rev *Revision, env string, serving map[int]history.Served) (side, error) {
	layers := side{}
	for i, served := range serving {
		m, remote, tip := d.Remotes[i].Mirror, d.Remotes[i], served.Tip
		if layers[i] = nil; tip.Commit.IsZero() {
			continue
		}
		if m.Manifest() != nil {
			tip, _ = remote.locate(m.Manifest(), served) // it is then not there
		}
		if tip.Commit.IsZero() || m.Manifest() == nil {
			return nil, remote.wrap(fmt.Errorf("commit %s is no longer in the cache", served.Tip.Commit.Short()))
		}
		if refusal := tip.Refusal(remote.Policy); refusal != "" {
			return nil, remote.wrap(errors.New(refusal))
		}
		layers[i] = rev.Entries[i].At(env, tip)
	}
	return layers, nil
}
