package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/history"
	"gitsnap/internal/store"
)

// idText is empty for the zero id.
func idText(id store.ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}

func parseCommit(text string) (prefix string, err error) {
	if prefix = strings.ToLower(strings.TrimSpace(text)); !config.IsCommitPrefix(prefix) {
		return "", fmt.Errorf("%.50q is no commit id. Give 4 to 40 of its hex digits", config.Redact(text))
	}
	return prefix, nil
}

// resolveCommits returns what a pin is to hold of the remotes, by their index, that have one of its commits.
func (s *session) resolveCommits(g *generation, args bridge.Pin) (map[int]history.Served, error) {
	among, unknown := s.selectRemotes(bridge.Update{Fileserver: true, Pillar: true, Names: args.Names})
	if len(unknown) > 0 {
		return nil, errors.New(unknown[0])
	}
	if len(args.Names) > 0 && len(args.Commits) == 0 {
		return nil, errors.New("a pin holds every remote of the environment. Give remote only with commit, to say where that is")
	}
	named := map[int]history.Served{}
	for _, text := range args.Commits {
		found, isSure, err := s.findCommit(g, args.Env, text, among)
		if err != nil {
			return nil, err
		}
		var labels, refs []string
		for _, i := range slices.Sorted(maps.Keys(found)) {
			labels, refs = append(labels, s.remotes[i].Label), append(refs, found[i].Ref)
		}
		if !isSure && len(slices.Compact(refs)) > 1 {
			return nil, fmt.Errorf("commit %s could be meant for any of %q. Name one as remote", text, labels)
		}
		for i, served := range found {
			if other, isTaken := named[i]; isTaken && other.Tip.Commit != served.Tip.Commit {
				return nil, fmt.Errorf("two of the commits are of remote %s. Give one for each remote", s.remotes[i].Label)
			}
			if named[i], err = s.readmit(i, served); err != nil {
				return nil, fmt.Errorf("cannot pin %q: %w", args.Env, err)
			}
		}
	}
	return named, nil
}

// findCommit looks among some remotes for those that a commit belongs to. States and pillar may be
// branches of one repository, so it prefers those that have served it to the environment, which
// is sure, and then those on whose branch it is.
func (s *session) findCommit(g *generation, env, text string, among []int) (found map[int]history.Served, isSure bool, err error) {
	prefix, err := parseCommit(text)
	if err != nil {
		return nil, false, err
	}
	served, onBranch, elsewhere := map[int]history.Served{}, map[int]history.Served{}, map[int]history.Served{}
	for _, i := range among {
		for _, record := range s.daemon.book.Records(s.remotes[i].ID)[env] {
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
		m, remote := s.mirrorAt[i], s.remotes[i]
		newest, refusal := g.entries[i].Newest(env)
		if g.manifests[i] == nil || newest == nil && refusal == nil {
			continue
		}
		tip, findErr := m.FindCommit(m.Manifest(), prefix, true, remote.Source.Limits)
		if findErr != nil {
			err = cmp.Or(err, fmt.Errorf("remote %s: %w", remote.Source.URL, findErr))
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
func (s *session) readmit(index int, served history.Served) (history.Served, error) {
	m, remote, tip := s.mirrorAt[index], s.remotes[index], served.Tip
	if tip.Commit.IsZero() {
		return history.Served{}, nil
	}
	if m.Manifest() == nil {
		return served, m.Unavailable()
	}
	var ref store.Ref
	var err error
	isThere := false
	if s.hasSameTerms(index, served) {
		if isThere, err = m.HasWhole(tip); isThere {
			ref, err = s.wardens[index].Readmit(tip)
		}
		if !ref.Commit.IsZero() {
			m.FetchLFS(remote, tip.Commit)
		}
	}
	if !isThere && err == nil {
		if tip, err = m.FindCommit(m.Manifest(), tip.Commit.String(), true, remote.Source.Limits); err == nil {
			tip, err = m.Complete(remote, tip)
		}
		if err == nil && !tip.Commit.IsZero() && tip.Flaw == "" {
			m.FetchLFS(remote, tip.Commit)
		}
		if err == nil {
			ref, err = s.admit(index, tip, s.wardens[index].AwaitAdmit)
		}
	}
	switch {
	case err != nil:
	case ref.Output != "":
		err = fmt.Errorf("commit %s is refused: validate failed: %s", tip.Commit.Short(), strings.Join(strings.Fields(ref.Output), " "))
	case ref.Problem != "":
		err = errors.New(ref.Problem)
	case ref.Commit.IsZero():
		err = fmt.Errorf("commit %s is no longer in the cache. Push it again, and run salt-run gitsnap.update", served.Tip.Commit.Short())
	}
	if err != nil {
		return served, fmt.Errorf("remote %s: %w", remote.Source.URL, err)
	}
	return history.Served{Ref: served.Ref, Tip: ref.Tip(), Store: m.Key, Policy: remote.Policy}, nil
}
