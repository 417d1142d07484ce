package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/giturl"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

// ParseCommit returns the prefix of an id, as it was typed.
func ParseCommit(text string) (prefix string, err error) {
	prefix = strings.ToLower(strings.TrimSpace(text))
	if !config.IsCommitPrefix(prefix) {
		return "", fmt.Errorf("%.50q is no commit id. Give 4 to 40 of its hex digits", giturl.Redact(text))
	}
	return prefix, nil
}

// resolveCommits returns what a pin is to hold of the remotes that have one of its commits.
func (d *Deployer) resolveCommits(rev *revision.Revision, args bridge.PinArgs) (map[*remotes.Remote]history.Served, error) {
	among, err := d.remotes.Named(args.Names)
	if err != nil {
		return nil, err
	}
	if len(args.Names) > 0 && len(args.Commits) == 0 {
		return nil, errors.New("a pin holds every remote of the environment. Give remote only with commit, to say where that is")
	}
	named := map[*remotes.Remote]history.Served{}
	for _, text := range args.Commits {
		found, isSure, err := d.findCommit(rev, args.Env, text, among)
		if err != nil {
			return nil, err
		}
		var labels, refs []string
		for _, remote := range among {
			if served, isFound := found[remote]; isFound {
				labels, refs = append(labels, remote.Label), append(refs, served.Ref)
			}
		}
		if !isSure && len(slices.Compact(refs)) > 1 {
			return nil, fmt.Errorf("commit %s could be meant for any of %q. Name one as remote", text, labels)
		}
		for remote, served := range found {
			if other, isTaken := named[remote]; isTaken && other.Tip.Commit != served.Tip.Commit {
				return nil, fmt.Errorf("two of the commits are of remote %s. Give one for each remote", remote.Label)
			}
			if named[remote], err = recheck(remote, served, isSure); err != nil {
				return nil, fmt.Errorf("cannot pin %q: %w", args.Env, err)
			}
		}
	}
	return named, nil
}

// findCommit looks among some remotes for those that a commit belongs to. States and pillar may be
// branches of one repository, so it prefers those that have served it to the environment, which
// is sure, and then those on whose branch it is.
func (d *Deployer) findCommit(rev *revision.Revision, env, text string, among []*remotes.Remote) (found map[*remotes.Remote]history.Served, isSure bool, err error) {
	prefix, err := ParseCommit(text)
	if err != nil {
		return nil, false, err
	}
	served, onBranch, elsewhere := map[*remotes.Remote]history.Served{}, map[*remotes.Remote]history.Served{}, map[*remotes.Remote]history.Served{}
	for _, remote := range among {
		for _, record := range d.History.Of(remote.ID, env) {
			if commit := record.Tip.Commit; !commit.IsZero() && strings.HasPrefix(commit.String(), prefix) {
				if other, isTaken := served[remote]; isTaken && other.Tip.Commit != commit {
					return nil, false, fmt.Errorf("several commits start with %s. Give more digits", prefix)
				}
				served[remote] = record.Served
			}
		}
	}
	if len(served) > 0 {
		return served, true, nil
	}
	for _, remote := range among {
		m := remote.Mirror
		newest, refusal := rev.Of(remote).Newest(env)
		if rev.Of(remote).Manifest == nil || newest == nil && refusal == nil {
			continue
		}
		tip, findErr := m.FindCommit(m.Manifest(), prefix, true, remote.Source.Limits)
		if findErr != nil {
			err = cmp.Or(err, remote.Wrap(findErr))
		}
		if tip.Commit.IsZero() {
			continue
		}
		elsewhere[remote] = history.Served{Ref: tip.Commit.Short(), Tip: tip}
		if newest != nil {
			elsewhere[remote] = history.Served{Ref: newest.Ref(), Tip: tip}
			if ancestor, _ := m.FindAncestor(tip.Commit.String(), []store.ID{newest.Commit()}); !ancestor.IsZero() {
				onBranch[remote] = elsewhere[remote]
			}
		}
	}
	switch {
	case len(onBranch) > 0:
		return onBranch, false, nil
	case len(elsewhere) > 0:
		return elsewhere, false, nil
	}
	return nil, false, cmp.Or(err, fmt.Errorf("no remote of environment %q has a commit %s. If it is new, run salt-run gitsnap.update first", env, prefix))
}

// recheck makes sure that a commit can be served now: that it is whole, and passes today's checks.
// One that has been served is not held up by validate, which then only reports.
func recheck(r *remotes.Remote, served history.Served, wasServed bool) (history.Served, error) {
	if served.Tip.Commit.IsZero() {
		return history.Served{}, nil
	}
	if r.Mirror.Manifest() == nil {
		return served, r.Mirror.Unavailable()
	}
	check := r.Verifier.AwaitCheck
	if wasServed {
		check = func(tip store.Tip) (store.Ref, error) { return r.Verifier.CheckServed(tip, served.Policy == r.Policy) }
	}
	var ref store.Ref
	tip, err := whole(r, served)
	if err == nil {
		ref, err = r.Check(tip, check)
	}
	switch {
	case err != nil:
		return served, r.Wrap(err)
	case ref.Commit.IsZero() && ref.Output != "":
		return served, r.Wrap(fmt.Errorf("commit %s is refused: validate failed. Run that command on a checkout of it to see why", tip.Commit.Short()))
	case ref.Commit.IsZero():
		return served, r.Wrap(errors.New(cmp.Or(ref.Fault,
			fmt.Sprintf("commit %s is no longer in the cache. Push it again, and run salt-run gitsnap.update", served.Tip.Commit.Short()))))
	case ref.Fault == "" && !ref.Pending:
		served.Policy = r.Policy
	}
	served.Tip, served.Store = ref.Tip(), r.Mirror.Lineage()
	return served, nil
}

// whole fetches the submodules and LFS files that a commit lacks. It returns the zero Tip for one that is not in the cache.
func whole(r *remotes.Remote, served history.Served) (tip store.Tip, err error) {
	m := r.Mirror
	if served.Store == m.Lineage() {
		if isWhole, err := m.HasWhole(served.Tip); err != nil {
			return tip, err
		} else if !isWhole {
			served.Store = ""
		}
	}
	if tip, err = r.Locate(m.Manifest(), served); err == nil {
		tip, err = m.Composer.Complete(r.Remote, tip, true)
	}
	if err == nil && !tip.Commit.IsZero() && tip.Fault == "" {
		m.Composer.FetchLFS(r.Remote, tip.Commit)
	}
	return tip, err
}
