package update

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/remotes"
	"gitsnap/internal/revision"
	"gitsnap/internal/store"
)

const (
	defaultTimeout = time.Minute
	// refetchPause is for a mirror or a replica that gets the push a little later.
	refetchPause = 2 * time.Second
)

// wanted is a commit that some remotes are to serve, in one environment or else in any.
type wanted struct {
	prefix, env string
	among       []*remotes.Remote
}

func (w wanted) is(id store.ID) bool { return !id.IsZero() && strings.HasPrefix(id.String(), w.prefix) }

// awaitCommit fetches until the commit is served, and returns its id. A remote that
// has failed is left to its back-off, so that no account gets locked.
func (u Updater) awaitCommit(w wanted, timeout time.Duration, failures map[*remotes.Remote]error, isAbandoned func() bool) (string, error) {
	for deadline := time.Now().Add(timeout); ; {
		if found, err := w.findIn(u.Revisions.Newest()); !found.IsZero() || err != nil {
			return found.Text(), err
		}
		if !time.Now().Before(deadline) || len(w.among) == 0 {
			where := ""
			if w.env != "" {
				where = fmt.Sprintf(" in environment %q", w.env)
			}
			return "", fmt.Errorf("commit %s is not served%s after %v. Check that it was pushed to a ref that the config serves, or raise timeout",
				w.prefix, where, timeout)
		}
		select {
		case <-time.After(min(refetchPause, time.Until(deadline))):
		case <-u.Stopping:
			return "", bridge.ErrHangUp
		}
		if isAbandoned() {
			return "", errors.New("nobody waits for the commit any more")
		}
		again := slices.DeleteFunc(slices.Clone(w.among), func(r *remotes.Remote) bool { return r.Mirror.Fault() != nil })
		maps.Copy(failures, u.Revisions.Remotes.Fetch(again, bridge.Update{}))
	}
}

// findIn also takes a commit that a later one has followed. It fails if the commit
// has arrived and is kept from an environment, where no wait would help.
func (w wanted) findIn(rev *revision.Revision) (found store.ID, err error) {
	envs := []string{w.env}
	if w.env == "" {
		envs = rev.Envs()
	}
	for _, remote := range w.among {
		s := rev.Of(remote)
		if s.Manifest == nil {
			continue
		}
		var served []store.ID
		// followed holds the refs that lead to the environments.
		followed := map[string]bool{}
		for _, env := range envs {
			commit := s.ServedCommit(env)
			newest, _ := s.Newest(env)
			if newest != nil {
				followed[newest.Ref()] = true
			}
			if !commit.IsZero() {
				served = append(served, commit)
			}
			if w.is(revision.CommitOf(newest)) && !w.is(commit) {
				if pinned := s.PinnedAs(env); pinned != "" {
					return store.ID{}, fmt.Errorf("commit %s is not served, because environment %q is pinned. Run salt-run gitsnap.unpin", w.prefix, pinned)
				}
				return store.ID{}, fmt.Errorf("commit %s is not served to environment %q, because a rollback has marked it as bad", w.prefix, env)
			}
		}
		for name, ref := range s.Refs(s.Manifest) {
			switch short := store.ShortName(name); {
			case !w.is(s.Manifest.Refs[name].Commit) || !followed[short] && (w.env != "" && w.env != short || !s.MayServe(name)):
			case ref.Fault != "":
				return store.ID{}, s.Wrap(fmt.Errorf("%q: %s", short, ref.Fault))
			case ref.Pending:
				return store.ID{}, nil
			case s.LockedOut(name) != "":
				return store.ID{}, errors.New(s.LockedOut(""))
			}
		}
		if at := slices.IndexFunc(served, w.is); at >= 0 {
			found = served[at]
		} else if found.IsZero() {
			if found, err = s.Mirror.FindAncestor(w.prefix, served); err != nil {
				return found, s.Wrap(err)
			}
		}
	}
	return found, nil
}
