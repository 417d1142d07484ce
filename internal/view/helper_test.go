package view_test

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// files maps paths to content. "-> x" makes a symlink.
type files map[string]string

// refs maps "heads/x" or "tags/x" to a commit's files.
type refs map[string]files

// world maps URLs to repositories. One that it lacks was never fetched.
type world map[string]refs

// memory holds objects.
type memory struct {
	trees map[store.ID]snapshot.Tree
	blobs map[store.ID]string
}

func newMemory() memory { return memory{map[store.ID]snapshot.Tree{}, map[store.ID]string{}} }

func (m memory) Tree(id store.ID) (snapshot.Tree, error) { return m.trees[id], nil }

func (m memory) LinkTarget(id store.ID) (string, error) { return m.blobs[id], nil }

func (m memory) write(all files) store.ID {
	var tree snapshot.Tree
	dirs := map[string]files{}
	for path, content := range all {
		if dir, rest, isNested := strings.Cut(path, "/"); isNested {
			if dirs[dir] == nil {
				dirs[dir] = files{}
			}
			dirs[dir][rest] = content
			continue
		}
		mode := snapshot.ModeFile
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			mode, content = snapshot.ModeLink, target
		}
		id := store.ID(sha1.Sum([]byte(content)))
		m.blobs[id] = content
		tree = append(tree, snapshot.TreeEntry{Name: path, Mode: mode, ID: id})
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		tree = append(tree, snapshot.TreeEntry{Name: dir, Mode: snapshot.ModeDir, ID: m.write(dirs[dir])})
	}
	slices.SortFunc(tree, func(a, b snapshot.TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	id := store.ID(sha1.Sum(fmt.Append(nil, tree)))
	m.trees[id] = tree
	return id
}

func (m memory) repo(w world, url string) *view.Repo {
	repo := &view.Repo{
		Key: url, Objects: m,
		Unavailable: func() error { return errors.New(url + " is down") },
		FindCommit:  func(string, bool) (store.Ref, error) { return store.Ref{}, nil },
	}
	if w[url] != nil {
		repo.Refs = map[string]store.Ref{}
	}
	for name, content := range w[url] {
		tree := m.write(content)
		repo.Refs["refs/"+name] = store.Ref{Commit: tree, Tree: tree}
	}
	return repo
}

func parse(t *testing.T, yaml string) *config.Config {
	parsed := config.Parse(gittest.Options(t, "%s", yaml))
	require.NoError(t, errors.Join(parsed.FileserverErr, parsed.PillarErr))
	return parsed
}

type fileserver struct {
	*view.Fileserver
	memory
}

func (w world) fileserver(t *testing.T, yaml string) fileserver {
	objects := newMemory()
	var remotes []view.FileRemote
	for _, remote := range parse(t, yaml).Fileserver.Remotes {
		remotes = append(remotes, view.FileRemote{FileRemote: remote, Repo: objects.repo(w, remote.Source.URL)})
	}
	return fileserver{view.NewFileserver(remotes, nil), objects}
}

// read returns the content, "-" for a miss, or the error.
func (f fileserver) read(envName, path string) string {
	env, err := f.Env(envName)
	if err != nil {
		return err.Error()
	}
	if hit, _ := env.Find(path); hit != nil {
		return f.blobs[hit.Blob]
	}
	return "-"
}

func (f fileserver) list(t *testing.T) view.Listing {
	env, err := f.Env("base")
	require.NoError(t, err)
	listing, err := env.List(func(string) {})
	require.NoError(t, err)
	return listing
}
