package mirrortest

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
)

// Missing is what is read of a file or a ref that is not there.
const Missing = "<missing>"

// What an update or a check has come to.
const (
	Changed   = "changed"
	Unchanged = "unchanged"
	Failed    = "failed"
	Clean     = "clean"
	Repaired  = "repaired"
	Damaged   = "damaged"
)

// Remote is the first entry of a config. Its methods take the name of a branch, a tag or a commit, or "base".
type Remote struct {
	Mirror   *mirror.Mirror
	Entry    *config.Remote
	Verifier *verify.Verifier
	// Pillar is the config's first pillar entry, or nil.
	Pillar *Remote

	t     *testing.T
	cache *Cache
	base  string
	// ready starts the polls, as the first request does.
	ready func() <-chan struct{}
}

// Serve starts an empty cache and connects to it.
func Serve(t *testing.T, options string, args ...any) *Remote {
	return NewCache(t).Start().Connect(options, args...)
}

// Connect takes a master's config, formatted with args. It fetches nothing yet.
func (c *Cache) Connect(options string, args ...any) *Remote {
	c.t.Helper()
	parsed := config.Parse(gittest.Options(c.t, options, args...))
	require.NoError(c.t, errors.Join(parsed.FileserverErr, parsed.PillarErr))
	var pillar *Remote
	if len(parsed.Pillar) > 0 {
		first := parsed.Pillar[0].Remotes[0]
		pillar = c.acquire(&first.Remote, first.Ref)
	}
	r := pillar
	if files := parsed.Fileserver.Remotes; len(files) > 0 {
		r = c.acquire(&files[0].Remote, files[0].Base)
	}
	r.Pillar = pillar
	return r
}

func (c *Cache) acquire(entry *config.Remote, base string) *Remote {
	m, err := c.Acquire(entry)
	require.NoError(c.t, err)
	r := &Remote{Mirror: m, Entry: entry, Verifier: m.VerifierOf(entry), t: c.t, cache: c, base: base}
	r.ready = sync.OnceValue(func() <-chan struct{} { return m.Ready(r.Verifier, m.Poll(entry), func() {}) })
	return r
}

// Outcome is that of an update.
type Outcome struct {
	Result string
	// Error has the fetch's fault, and that of each ref.
	Error string
	// ValidateOutput is keyed by the short names of refs.
	ValidateOutput map[string]string
}

// Update fetches, and waits for the checks.
func (r *Remote) Update() Outcome {
	before, attempt := r.refs(), r.Mirror.Update()
	r.ready()
	err := errors.Join(attempt.Wait(), r.Verifier.CheckTips(false).Wait())
	outcome, after := Outcome{Result: Unchanged, ValidateOutput: map[string]string{}}, r.refs()
	if config.IsCommitPrefix(r.base) && err == nil {
		_, err = r.resolve("base")
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if ref := after[name]; ref.Fault != "" {
			err, outcome.ValidateOutput[name] = errors.Join(err, errors.New(ref.Fault)), ref.Output
		}
	}
	if err != nil {
		outcome.Result, outcome.Error = Failed, err.Error()
	} else if !maps.Equal(before, after) {
		outcome.Result = Changed
	}
	return outcome
}

func (r *Remote) refs() map[string]store.Ref {
	refs := map[string]store.Ref{}
	if manifest := r.Mirror.Manifest(); manifest != nil {
		for name, ref := range manifest.Served(r.Entry.Policy, r.Entry.KeptRefs) {
			refs[store.ShortName(name)] = ref
		}
	}
	return refs
}

// Refs returns the short names of all that have a commit or a fault.
func (r *Remote) Refs() []string {
	<-r.ready()
	return slices.Sorted(maps.Keys(r.refs()))
}

// resolve returns a zero Ref for a name that is not there.
func (r *Remote) resolve(name string) (ref store.Ref, err error) {
	<-r.ready()
	manifest, isBase := r.Mirror.Manifest(), name == "base"
	if manifest == nil {
		return ref, r.Mirror.Unavailable()
	}
	if isBase {
		name = r.base
	}
	ref, isRef := r.refs()[name]
	if !isRef && config.IsCommitPrefix(name) {
		tip, err := r.Mirror.FindCommit(manifest, name, isBase, r.Entry.Source.Limits)
		if err != nil || tip.Commit.IsZero() {
			return ref, err
		}
		if refusal := tip.Refusal(r.Entry.Policy); refusal != "" {
			return ref, errors.New(refusal)
		}
		if ref, err = r.Verifier.AwaitCheck(tip); err != nil {
			return ref, err
		}
	}
	if ref.Commit.IsZero() && (ref.Fault != "" || ref.Pending) {
		return ref, errors.New(cmp.Or(ref.Fault, "it awaits its checks"))
	}
	return ref, nil
}

// Refusal returns why a ref has nothing to serve.
func (r *Remote) Refusal(name string) string {
	r.t.Helper()
	_, err := r.resolve(name)
	require.Error(r.t, err)
	return err.Error()
}

// TryRead returns a file's content, or Missing.
func (r *Remote) TryRead(name, path string) (string, error) {
	ref, err := r.resolve(name)
	if ref.Commit.IsZero() {
		return Missing, err
	}
	file, err := snapshot.Follow(r.Mirror.Objects, snapshot.Top(ref.Tree), path)
	if !file.IsFile() {
		return Missing, err
	}
	blob, err := r.blobOf(ref, file)
	if err != nil {
		return "", err
	}
	content, err := r.Mirror.Objects.Read(blob, 0, 1<<30)
	return string(content), err
}

func (r *Remote) blobOf(ref store.Ref, file snapshot.Place) (store.ID, error) {
	if !r.Entry.Source.ResolvesLFS() {
		return file.ID, nil
	}
	return r.Mirror.BlobOf(r.Entry, ref.Commit, file)
}

// Read is TryRead for what must not fail.
func (r *Remote) Read(name, path string) string {
	r.t.Helper()
	content, err := r.TryRead(name, path)
	require.NoError(r.t, err)
	return content
}

// FileRefusal returns why one file is not served.
func (r *Remote) FileRefusal(name, path string) string {
	r.t.Helper()
	_, err := r.TryRead(name, path)
	require.Error(r.t, err)
	return err.Error()
}

// files follows no link.
func (r *Remote) files(name string) (ref store.Ref, files []snapshot.File) {
	r.t.Helper()
	ref, err := r.resolve(name)
	require.NoError(r.t, err)
	var walk func(snapshot.Place)
	walk = func(dir snapshot.Place) {
		tree, err := r.Mirror.Objects.Tree(dir.ID)
		require.NoError(r.t, err)
		for _, entry := range tree {
			switch at := dir.Child(entry); {
			case at.IsDir():
				walk(at)
			case at.IsFile():
				blob, err := r.blobOf(ref, at)
				require.NoError(r.t, err)
				files = append(files, snapshot.File{Path: at.Path(), Mode: at.Mode, Blob: blob})
			}
		}
	}
	walk(snapshot.Top(ref.Tree))
	return ref, files
}

// Paths lists the regular files.
func (r *Remote) Paths(name string) (paths []string) {
	_, files := r.files(name)
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

// PillarDir exports all of what the pillar entry serves.
func (r *Remote) PillarDir() string {
	ref, files := r.Pillar.files("base")
	dir, err := r.Pillar.Mirror.Objects.Export(ref.Tree, snapshot.NewLayout(files, "", ""))
	require.NoError(r.t, err)
	return dir
}

// Check is for a cache with one store.
func (r *Remote) Check() (result, findings string) {
	r.t.Helper()
	all, err := r.cache.Check()
	require.NoError(r.t, err)
	require.Len(r.t, all, 1)
	result = Clean
	if len(all[0].Damaged) > 0 {
		result = Damaged
	} else if len(all[0].Repaired) > 0 {
		result = Repaired
	}
	return result, strings.Join(append(all[0].Repaired, all[0].Damaged...), "\n")
}

// Logged returns the lines since the cache's start that contain text.
func (r *Remote) Logged(text string) []string {
	lines := slices.Collect(strings.Lines(gittest.Content(r.t, r.cache.Dir, "log")))
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, text) })
}
