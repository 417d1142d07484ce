// Package view holds the rules that map a config and the remotes' refs to
// environments, files and pillar roots. It is pure: it reads commits through
// an interface, and touches no disk, network or clock.
package view

import (
	"cmp"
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
	// FindCommit looks up a commit id. named says that the config holds it.
	FindCommit func(prefix string, named bool) (store.Tip, error)
}

// Warn receives what is odd but no error. It may get one message many times.
type Warn func(message string)

// Summary is what one entry of the config serves.
type Summary struct {
	Commits map[string]store.ID
	// Refs has the keys of Commits, each with the branch, tag or commit id that gave the commit.
	Refs map[string]string
	// PillarEnvs holds the environments that a pillar entry has a part in.
	PillarEnvs []string
	// Problems are refs that are refused, gone or missing.
	Problems []string
	// Advice is set if the entry lacks its base ref, which stock passes over in silence.
	Advice string
}

func newSummary() Summary { return Summary{Commits: map[string]store.ID{}, Refs: map[string]string{}} }

// target is a ref or commit that a name led to.
type target struct {
	store.Ref
	name string
}

var refPrefixes = map[string]string{config.RefBranch: config.BranchPrefix, config.RefTag: config.TagPrefix}

// lookup tries each name in turn, under each ref type in turn. It returns nil if none exists.
func (r *Repo) lookup(remote *config.Remote, refTypes []string, names ...string) (*target, error) {
	for _, name := range names {
		for _, refType := range refTypes {
			if refType != config.RefSHA {
				if ref, exists := r.Refs[refPrefixes[refType]+name]; exists {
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
	tip, err := r.FindCommit(strings.ToLower(name), isNamed)
	switch {
	case err != nil:
		return nil, remoteError(remote, err)
	case tip.Commit.IsZero():
		return nil, nil
	case tip.Refusal(remote.Policy) != "":
		return &target{store.Ref{Problem: tip.Refusal(remote.Policy)}, name}, nil
	}
	return &target{store.Ref{Commit: tip.Commit, Tree: tip.Tree}, name}, nil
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
		found, err = nil, found.problem(remote)
	}
	if remote.Optional {
		return found, nil
	}
	return found, err
}

// problem describes a ref that is refused or gone. It returns nil for a sound one.
func (t *target) problem(remote *config.Remote) error {
	if t.Problem == "" {
		return nil
	}
	serving := "has nothing to serve"
	if !t.Commit.IsZero() {
		serving = "still serves " + t.Commit.Short()
	}
	return remoteError(remote, fmt.Errorf("%q %s: %s", t.name, serving, t.Problem))
}

func (s *Summary) add(remote *config.Remote, key string, found *target, err error) {
	if found != nil {
		if err = cmp.Or(err, found.problem(remote)); !found.Commit.IsZero() {
			s.Commits[key], s.Refs[key] = found.Commit, found.name
		}
	}
	if err != nil && !slices.Contains(s.Problems, err.Error()) {
		s.Problems = append(s.Problems, err.Error())
	}
}

// names returns the short names of the refs of these types, sorted.
func (r *Repo) names(refTypes []string) []string {
	names := map[string]bool{}
	for ref := range r.Refs {
		for _, refType := range refTypes {
			if name, found := strings.CutPrefix(ref, refPrefixes[refType]); found && refType != config.RefSHA {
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

func remoteError(remote *config.Remote, err error) error {
	return fmt.Errorf("remote %s: %w", remote.Source.URL, err)
}
