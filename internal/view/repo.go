// Package view holds the rules that map a config and the remotes' refs to
// environments, files and pillar roots. It is pure: it reads commits through
// an interface, and touches no disk, network or clock.
package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Repo is one remote at one instant.
type Repo struct {
	// Key names the store.
	Key     string
	Objects snapshot.Reader
	// Refs is nil if the remote was never fetched, and Unavailable then says why.
	Refs        map[string]store.Ref
	Unavailable func() error
	// Head is the ref of the remote's default branch, or empty.
	Head string
	// FindCommit looks up a commit id. named says that the config holds it. The Ref is zero for no such commit.
	FindCommit func(prefix string, named bool) (store.Ref, error)
	// BlobOf returns the content of a file of a commit, which differs from its blob for an LFS pointer.
	// It fails for one whose content cannot be had. If it is nil, each file is its own content.
	BlobOf func(commit store.ID, file snapshot.Place) (store.ID, error)
	// Tried, Pins and Bad are keyed by environment. Tried is one minion's, and goes before all else.
	Tried, Pins map[string]PinnedRef
	Bad         map[string]Bad
}

// Warn receives what is odd but no error. It may get one message many times.
type Warn func(message string)

// target is a ref or commit that a name led to.
type target struct {
	store.Ref
	name string
}

// has reports whether there is a branch or tag of a name.
func (r *Repo) has(name string) bool {
	_, isBranch := r.Refs[config.BranchPrefix+name]
	_, isTag := r.Refs[config.TagPrefix+name]
	return isBranch || isTag
}

// unless returns the Repo, or for an error one that has only its pins to serve.
func (r *Repo) unless(remote *config.Remote, err error) *Repo {
	if err == nil {
		return r
	}
	refusing := *r
	refusing.Refs, refusing.Unavailable = nil, func() error { return remoteError(remote, err) }
	return &refusing
}

// lookup tries each name in turn, under each ref type in turn. It returns nil if none exists.
func (r *Repo) lookup(remote *config.Remote, refTypes []string, names ...string) (*target, error) {
	for _, name := range names {
		for _, refType := range refTypes {
			if refType != config.RefSHA {
				if ref, exists := r.Refs[config.RefPrefixes[refType]+name]; exists {
					return &target{ref, name}, nil
				}
			} else if found, err := r.lookupRevision(remote, name); found != nil || err != nil {
				return found, err
			}
		}
	}
	return nil, nil
}

// lookupRevision takes a commit id. Stock's sha type is all of git rev-parse,
// so a config may also say origin/main or tags/v1; a minion may not, as that
// would get round ref_types and the blacklist.
func (r *Repo) lookupRevision(remote *config.Remote, name string) (*target, error) {
	isNamed := slices.Contains(remote.NamedRefs, name)
	prefix, short := config.ParseRevision(name)
	if ref, exists := r.Refs[prefix+short]; exists && isNamed {
		return &target{ref, short}, nil
	}
	if !config.IsCommitPrefix(name) {
		return nil, nil
	}
	ref, err := r.FindCommit(strings.ToLower(name), isNamed)
	switch {
	case err != nil:
		return nil, remoteError(remote, err)
	case ref == store.Ref{}:
		return nil, nil
	}
	return &target{ref, name}, nil
}

// resolve is lookup for serving: with nothing good to serve, it fails unless the remote is optional.
func (r *Repo) resolve(remote *config.Remote, refTypes []string, names ...string) (*target, error) {
	var found *target
	var err error
	if r.Refs == nil {
		err = r.Unavailable()
	} else if found, err = r.lookup(remote, refTypes, names...); err != nil {
		return nil, err
	} else if found != nil && found.Commit.IsZero() {
		found, err = nil, found.fault(remote)
	}
	if remote.Optional {
		return found, nil
	}
	return found, err
}

// fault describes a ref that is refused or gone. It returns nil for a sound one.
func (t *target) fault(remote *config.Remote) error {
	if t.Fault == "" && !t.Pending {
		return nil
	}
	if t.Pending {
		return &refError{t, remoteError(remote, fmt.Errorf("%q has nothing to serve until its commit has been checked. "+
			"Run salt-run gitsnap.update to wait for that", t.name))}
	}
	serving := "has nothing to serve"
	if !t.Commit.IsZero() {
		serving = "still serves " + t.Commit.Short()
	}
	return &refError{t, remoteError(remote, fmt.Errorf("%q %s: %s", t.name, serving, t.Fault))}
}

// refError keeps what a Summary shows beside the message.
type refError struct {
	*target
	error
}

// names returns the short names of the refs of these types, sorted.
func (r *Repo) names(refTypes []string) []string {
	names := map[string]bool{}
	for ref := range r.Refs {
		for _, refType := range refTypes {
			if name, found := strings.CutPrefix(ref, config.RefPrefixes[refType]); found && refType != config.RefSHA {
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// headHint points at the remote's default branch, which is what a missing ref usually meant.
func (r *Repo) headHint() string {
	if _, exists := r.Refs[r.Head]; !exists {
		return ""
	}
	return fmt.Sprintf(" (its default branch is %q)", store.ShortName(r.Head))
}

func emptyAdvice(remote *config.Remote) string {
	return fmt.Sprintf("remote %s: it has no commits yet, so it adds nothing. Push one, or check the URL", remote.Source.URL)
}

func remoteError(remote *config.Remote, err error) error {
	return fmt.Errorf("remote %s: %w", remote.Source.URL, err)
}
