package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/deploy/history"
	"gitsnap/internal/store"
)

// ParseCommit returns the prefix of an id, as it was typed.
func ParseCommit(text string) (prefix string, err error) {
	if prefix = strings.ToLower(strings.TrimSpace(text)); !config.IsCommitPrefix(prefix) {
		return "", fmt.Errorf("%.50q is no commit id. Give 4 to 40 of its hex digits", config.Redact(text))
	}
	return prefix, nil
}

// resolveCommits returns what a pin is to hold of the remotes, by their index, that have one of its commits.
func (d *Deployer) resolveCommits(rev *Revision, args bridge.Pin) (map[int]history.Served, error) {
	among, err := d.named(args.Names)
	if err != nil {
		return nil, err
	}
	if len(args.Names) > 0 && len(args.Commits) == 0 {
		return nil, errors.New("a pin holds every remote of the environment. Give remote only with commit, to say where that is")
	}
	named := map[int]history.Served{}
	for _, text := range args.Commits {
		found, isSure, err := d.findCommit(rev, args.Env, text, among)
		if err != nil {
			return nil, err
		}
		var labels, refs []string
		for _, i := range slices.Sorted(maps.Keys(found)) {
			labels, refs = append(labels, d.Remotes[i].Label), append(refs, found[i].Ref)
		}
		if !isSure && len(slices.Compact(refs)) > 1 {
			return nil, fmt.Errorf("commit %s could be meant for any of %q. Name one as remote", text, labels)
		}
		for i, served := range found {
			if other, isTaken := named[i]; isTaken && other.Tip.Commit != served.Tip.Commit {
				return nil, fmt.Errorf("two of the commits are of remote %s. Give one for each remote", d.Remotes[i].Label)
			}
			if named[i], err = d.Remotes[i].readmit(served, isSure); err != nil {
				return nil, fmt.Errorf("cannot pin %q: %w", args.Env, err)
			}
		}
	}
	return named, nil
}

// findCommit looks among some remotes for those that a commit belongs to. States and pillar may be
// branches of one repository, so it prefers those that have served it to the environment, which
// is sure, and then those on whose branch it is.
func (d *Deployer) findCommit(rev *Revision, env, text string, among []int) (found map[int]history.Served, isSure bool, err error) {
	prefix, err := ParseCommit(text)
	if err != nil {
		return nil, false, err
	}
	served, onBranch, elsewhere := map[int]history.Served{}, map[int]history.Served{}, map[int]history.Served{}
	for _, i := range among {
		for _, record := range d.Book.Of(d.Remotes[i].ID, env) {
			if commit := record.Tip.Commit; !commit.IsZero() && strings.HasPrefix(commit.String(), prefix) {
				if other, isTaken := served[i]; isTaken && other.Tip.Commit != commit {
					return nil, false, fmt.Errorf("several commits start with %s. Give more digits", prefix)
				}
				served[i] = record.Served
			}
		}
	}
	if len(served) > 0 {
		return served, true, nil
	}
	for _, i := range among {
		m, remote := d.Remotes[i].Mirror, d.Remotes[i]
		newest, refusal := rev.Entries[i].Newest(env)
		if rev.Manifests[i] == nil || newest == nil && refusal == nil {
			continue
		}
		tip, findErr := m.FindCommit(m.Manifest(), prefix, true, remote.Source.Limits)
		if findErr != nil {
			err = cmp.Or(err, remote.wrap(findErr))
		}
		if tip.Commit.IsZero() {
			continue
		}
		elsewhere[i] = history.Served{Ref: tip.Commit.Short(), Tip: tip}
		if newest != nil {
			elsewhere[i] = history.Served{Ref: newest.Ref(), Tip: tip}
			if ancestor, _ := m.FindAncestor(tip.Commit.String(), []store.ID{newest.Commit()}); !ancestor.IsZero() {
				onBranch[i] = elsewhere[i]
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

// readmit makes sure that a commit can be served now: that it is whole, and passes today's checks.
// One that has been served is not held up by validate, which then only reports.
func (r Remote) readmit(served history.Served, wasServed bool) (history.Served, error) {
	if served.Tip.Commit.IsZero() {
		return history.Served{}, nil
	}
	if r.Mirror.Manifest() == nil {
		return served, r.Mirror.Unavailable()
	}
	check := r.Warden.AwaitAdmit
	if wasServed {
		check = func(tip store.Tip) (store.Ref, error) { return r.Warden.Readmit(tip, served.Policy == r.Policy) }
	}
	var ref store.Ref
	tip, err := r.whole(served)
	if err == nil {
		ref, err = r.admit(tip, check)
	}
	switch {
	case err != nil:
		return served, r.wrap(err)
	case ref.Commit.IsZero() && ref.Output != "":
		return served, r.wrap(fmt.Errorf("commit %s is refused: validate failed. Run that command on a checkout of it to see why", tip.Commit.Short()))
	case ref.Commit.IsZero():
		return served, r.wrap(errors.New(cmp.Or(ref.Problem,
			fmt.Sprintf("commit %s is no longer in the cache. Push it again, and run salt-run gitsnap.update", served.Tip.Commit.Short()))))
	case ref.Problem == "" && !ref.Pending:
		served.Policy = r.Policy
	}
	served.Tip, served.Store = ref.Tip(), r.Mirror.Lineage()
	return served, nil
}

// whole fetches the parts that a commit lacks. It returns the zero Tip for one that is not in the cache.
func (r Remote) whole(served history.Served) (tip store.Tip, err error) {
	m := r.Mirror
	if served.Store == m.Lineage() {
		if isWhole, err := m.HasWhole(served.Tip); err != nil {
			return tip, err
		} else if !isWhole {
			served.Store = ""
		}
	}
	if tip, err = r.locate(m.Manifest(), served); err == nil {
		tip, err = m.Complete(r.Remote, tip, true)
	}
	if err == nil && !tip.Commit.IsZero() && tip.Flaw == "" {
		m.FetchLFS(r.Remote, tip.Commit)
	}
	return tip, err
}
