package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
	"gitsnap/internal/store"
)

const (
	defaultCommitPatience = time.Minute
	// refetchPause is for a mirror or a replica that gets the push a little later.
	refetchPause = 2 * time.Second
)

// awaitCommit fetches until the commit is served, and returns its id. A remote that
// has failed is left to its back-off, so that no account gets locked.
func (s *session) awaitCommit(args bridge.Update, selected []int, failures map[int]error, isAbandoned func() bool) (string, error) {
	prefix, err := deploy.ParseCommit(args.Commit)
	patience := cmp.Or(time.Duration(args.Timeout*float64(time.Second)), defaultCommitPatience)
	for deadline := time.Now().Add(patience); err == nil; {
		var found store.ID
		if found, err = s.findServed(s.current(), prefix, args.Env, selected); !found.IsZero() || err != nil {
			return found.Text(), err
		}
		if !time.Now().Before(deadline) || len(selected) == 0 {
			where := ""
			if args.Env != "" {
				where = fmt.Sprintf(" in environment %q", args.Env)
			}
			return "", fmt.Errorf("commit %s is not served%s after %v. Check that it was pushed to a ref that the config serves, or raise timeout",
				prefix, where, patience)
		}
		select {
		case <-time.After(min(refetchPause, time.Until(deadline))):
		case <-s.daemon.ctx.Done():
			return "", s.daemon.ctx.Err()
		}
		if isAbandoned() {
			return "", errors.New("nobody waits for the commit any more")
		}
		again := slices.DeleteFunc(slices.Clone(selected), func(i int) bool { return s.deployer.Remotes[i].Mirror.Failure() != nil })
		maps.Copy(failures, s.fetch(again, bridge.Update{}))
	}
	return "", err
}

// findServed also takes a commit that a later one has followed. It fails if the commit
// has arrived and is kept from an environment, where no wait would help.
func (s *session) findServed(g *generation, prefix, only string, selected []int) (found store.ID, err error) {
	envs := []string{only}
	if only == "" {
		envs = g.Envs()
	}
	isIt := func(id store.ID) bool { return !id.IsZero() && strings.HasPrefix(id.String(), prefix) }
	for _, i := range selected {
		m, remote := s.deployer.Remotes[i].Mirror, s.remotes[i]
		manifest := g.Manifests[i]
		if manifest == nil {
			continue
		}
		var served []store.ID
		// followed holds the refs that lead to the environments.
		followed := map[string]bool{}
		for _, env := range envs {
			layer, _ := g.Entries[i].Served(env)
			newest, _ := g.Entries[i].Newest(env)
			if newest != nil {
				followed[newest.Ref()] = true
			}
			if layer != nil {
				served = append(served, layer.Commit())
			}
			if newest != nil && isIt(newest.Commit()) && (layer == nil || !isIt(layer.Commit())) {
				if pinned := g.Entries[i].PinnedAs(env); pinned != "" {
					return store.ID{}, fmt.Errorf("commit %s is not served, because environment %q is pinned. Run salt-run gitsnap.unpin", prefix, pinned)
				}
				return store.ID{}, fmt.Errorf("commit %s is not served to environment %q, because a rollback has marked it as bad", prefix, env)
			}
		}
		for name, ref := range manifest.Served(remote.Policy, remote.KeptRefs) {
			switch short := store.ShortName(name); {
			case !isIt(manifest.Refs[name].Commit) || !followed[short] && (only != "" && only != short || !remote.MayServe(name)):
			case ref.Problem != "":
				return store.ID{}, fmt.Errorf("remote %s: %q: %s", remote.Source.URL, short, ref.Problem)
			case ref.Pending:
				return store.ID{}, nil
			case s.deployer.Withheld(&g.Revision, i, name) != "":
				return store.ID{}, errors.New(s.withheld(g, i))
			}
		}
		if at := slices.IndexFunc(served, isIt); at >= 0 {
			found = served[at]
		} else if found.IsZero() {
			if found, err = m.FindAncestor(prefix, served); err != nil {
				return found, fmt.Errorf("remote %s: %w", remote.Source.URL, err)
			}
		}
	}
	return found, nil
}
