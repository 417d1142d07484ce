package view

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"

	"gitsnap/internal/bounded"
	"gitsnap/internal/config"
)

// FileRemote is an entry of gitfs_remotes and the state of its repository.
type FileRemote struct {
	*config.FileRemote
	Repo *Repo
}

// NewFileRemote settles which refs the entry's numbers stand for.
func NewFileRemote(entry *config.FileRemote, repo *Repo) FileRemote {
	spelt, err := entry.Spelt(repo.has)
	return FileRemote{spelt, repo.unless(&entry.Remote, err)}
}

// These bound the environments that a Fileserver keeps resolved. With a fallback, any name is one.
const cachedLayers, longestCachedName = 4096, 256

// Fileserver maps environments to layers as stock gitfs does. Its answers never change.
type Fileserver struct {
	remotes  []FileRemote
	envs     []string
	known    []*workedOut
	catalogs *bounded.Cache[string, *Catalog]
}

// workedOut is what is known of one remote.
type workedOut struct {
	// envs are those that it adds to the list.
	envs    []string
	summary atomic.Pointer[Summary]
}

// NewFileserver takes the remotes in config order. From an earlier one of the
// same config, if it is given, it takes over the work on each unchanged Repo.
func NewFileserver(remotes []FileRemote, earlier *Fileserver) *Fileserver {
	f := &Fileserver{remotes: remotes, catalogs: bounded.New[string](cachedLayers, func(c *Catalog) int { return len(c.Env) })}
	hasSameEnvs := earlier != nil
	for i, remote := range remotes {
		if earlier != nil && earlier.remotes[i].Repo == remote.Repo {
			f.known = append(f.known, earlier.known[i])
			continue
		}
		envs := slices.DeleteFunc(remote.listedEnvs(), func(env string) bool { return !remote.Filter.Allows(env) })
		slices.Sort(envs)
		f.known = append(f.known, &workedOut{envs: envs})
		hasSameEnvs = hasSameEnvs && slices.Equal(envs, earlier.known[i].envs)
	}
	if hasSameEnvs {
		f.envs = earlier.envs
		return f
	}
	for i, done := range f.known {
		f.envs = append(f.envs, done.envs...)
		f.known[i] = &workedOut{envs: done.envs} // a summary covers the other remotes' environments too
	}
	slices.Sort(f.envs)
	f.envs = slices.Clone(slices.Compact(f.envs))
	return f
}

// Envs returns the sorted environments. The caller must not change them.
func (f *Fileserver) Envs() []string { return f.envs }

var hexDigits = regexp.MustCompile(`^[0-9a-fA-F]+$`)

func (r FileRemote) listedEnvs() []string {
	var envs []string
	mapped := map[string]bool{}
	for name, env := range r.Envs {
		if env.Ref != "" {
			envs = append(envs, name)
			mapped[env.Ref] = true
		}
	}
	for name, pin := range r.Repo.Pins {
		if pin.Ref != nil {
			envs = append(envs, name)
		}
	}
	envs = slices.AppendSeq(envs, maps.Keys(r.Repo.Tried))
	if r.Repo.Refs == nil && !r.Optional {
		// A highstate asks only listed environments for a top file, so a remote
		// fails it only if one of its own is listed. A glob matches itself.
		return slices.Concat(envs, []string{config.BaseEnv}, r.Filter.Whitelist)
	}
	if hexDigits.MatchString(r.Base) {
		envs = append(envs, config.BaseEnv)
	}
	_, baseIsConfigured := r.Envs[config.BaseEnv]
	for _, name := range r.Repo.names(r.RefTypes) {
		switch {
		case name == r.Base && (baseIsConfigured || !mapped[name]):
			envs = append(envs, config.BaseEnv)
		case !mapped[name] && !r.DisableMapping && r.hasCommit(name):
			envs = append(envs, name)
		}
	}
	return envs
}

// hasCommit keeps a stray refused branch off the list, where it would fail
// every highstate. Asking for it by name still fails.
func (r FileRemote) hasCommit(name string) bool {
	found, _ := r.Repo.lookup(&r.Remote, r.namedRefTypes(), name)
	return !found.Commit.IsZero()
}

func (r FileRemote) namedRefTypes() []string {
	return slices.DeleteFunc(slices.Clone(r.RefTypes), func(refType string) bool { return refType == config.RefSHA })
}

// refsFor returns the names to try for env, in order.
func (r FileRemote) refsFor(env string) []string {
	var ref string
	switch {
	case r.AllSaltenvs != "":
		ref = r.AllSaltenvs
	case env == config.BaseEnv:
		ref = r.Base
	case r.DisableMapping:
		ref = r.Env(env).Ref
	default:
		ref = cmp.Or(r.Env(env).Ref, env)
	}
	if ref == "" {
		return nil
	}
	return []string{ref, r.Fallback}
}

// resolve returns nil if the remote gives env nothing.
func (f *Fileserver) resolve(remote FileRemote, env string) (*target, error) {
	return f.Entry(remote).resolve(env)
}

// follow is resolve by the refs alone.
func (f *Fileserver) follow(remote FileRemote, env string) (*target, error) {
	refs := remote.refsFor(env)
	if len(refs) == 0 || !remote.Filter.Allows(env) {
		return nil, nil
	}
	found, err := remote.Repo.resolve(&remote.Remote, remote.RefTypes, refs...)
	if found == nil {
		return nil, err
	}
	if _, isListed := slices.BinarySearch(f.envs, env); isListed || err != nil ||
		hexDigits.MatchString(env) || remote.Fallback != "" || remote.AllSaltenvs != "" {
		return found, err
	}
	// A ref that serves under another name, such as master as base, is hidden under its own.
	return nil, nil
}

// Env returns what an environment holds. It fails if any remote that could
// have a part in it has nothing to serve.
func (f *Fileserver) Env(name string) (Env, error) {
	var env Env
	for _, remote := range f.remotes {
		found, err := f.resolve(remote, name)
		if err != nil {
			return nil, err
		}
		if found != nil {
			env = append(env, remote.layer(name, found))
		}
	}
	return env, nil
}

// Catalog is Env for a request. A name that serves nothing is not remembered.
func (f *Fileserver) Catalog(name string) (*Catalog, error) {
	if catalog, cached := f.catalogs.Get(name); cached {
		return catalog, nil
	}
	env, err := f.Env(name)
	if err != nil {
		return nil, err
	}
	catalog := newCatalog(env)
	if len(env) > 0 && len(name) <= longestCachedName {
		f.catalogs.Add(name, catalog)
	}
	return catalog, nil
}

func (r FileRemote) layer(env string, found *target) Layer {
	settings := r.Env(env)
	return Layer{&r.Remote, r.Repo, found, settings.Root, settings.Mountpoint, r.SyncModules, r.Ignore}
}

func (f *Fileserver) summary(remote FileRemote) Summary {
	cached := &f.known[slices.Index(f.remotes, remote)].summary
	if known := cached.Load(); known != nil {
		return *known
	}
	summary := f.summarise(remote)
	if len(summary.Faults)+len(summary.Pending) == 0 { // a failure to read the cache passes, and so does a check
		cached.Store(&summary)
	}
	return summary
}

func (f *Fileserver) summarise(remote FileRemote) Summary {
	summary := newSummary()
	if remote.Repo.Refs == nil {
		return summary
	}
	envs := slices.Concat(f.envs, []string{config.BaseEnv})
	for _, name := range remote.Repo.names(remote.RefTypes) {
		if !remote.hasCommit(name) {
			envs = append(envs, name)
		}
	}
	for _, env := range envs {
		found, err := f.resolve(remote, env)
		summary.add(&remote.Remote, env, found, err)
		if _, isPinned := remote.Repo.Pins[env]; isPinned {
			found, err := f.follow(remote, env)
			summary.addFault(&remote.Remote, found, err)
		}
	}
	summary.Advice = f.advice(remote)
	return summary
}

func (f *Fileserver) advice(remote FileRemote) string {
	if remote.Optional || !remote.Filter.Allows(config.BaseEnv) {
		return ""
	}
	if found, err := f.follow(remote, config.BaseEnv); found != nil || err != nil {
		return ""
	}
	if len(remote.Repo.Refs) == 0 {
		return emptyAdvice(&remote.Remote)
	}
	ref, option := remote.Base, "gitfs_base, or base on this remote"
	if remote.AllSaltenvs != "" {
		ref, option = remote.AllSaltenvs, "its all_saltenvs"
	} else if remote.isRemapped(ref) {
		return ""
	}
	return fmt.Sprintf("remote %s: it has no branch or tag %q%s, so it adds nothing to the base environment. Set %s",
		remote.Source.URL, ref, remote.Repo.headHint(), option)
}

func (r FileRemote) isRemapped(ref string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Envs)), func(env config.Env) bool { return env.Ref == ref })
}
