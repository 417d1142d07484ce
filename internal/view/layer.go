package view

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Layer is one directory of one commit, placed at a mountpoint.
type Layer struct {
	remote           *config.Remote
	repo             *Repo
	target           *target
	root, mountpoint string
	// modules holds the types of module that the layer also serves at the top.
	modules []string
	ignore  *config.Ignore
}

// Content is all that a layer holds, under its mounted paths.
type Content struct {
	Files []snapshot.File
	Dirs  []string
	// Links maps each symlink to its text. One that leads to a file or directory is also listed as that.
	Links map[string]string
	// Dangling lists the links that lead to nothing in the commit.
	Dangling []string
	// hasLoop says that a link leads back to a directory on the way to it.
	hasLoop bool
}

// Store names the store that holds the layer's blobs.
func (l Layer) Store() string { return l.repo.Key }

// Remote returns the entry of the config that the layer comes from.
func (l Layer) Remote() *config.Remote { return l.remote }

// Ref returns the branch, tag or commit id that the layer was found under.
func (l Layer) Ref() string { return l.target.name }

// Commit returns the commit that holds the layer.
func (l Layer) Commit() store.ID { return l.target.Commit }

// Fault says why the ref's newest commit is not this one, or is empty.
func (l Layer) Fault() string { return l.target.Fault }

// Tip returns that commit as the store keeps it.
func (l Layer) Tip() store.Tip { return l.target.Tip() }

// Tree returns the top directory of that commit.
func (l Layer) Tree() store.ID { return l.target.Tree }

// ID is the same for two layers only if their content is.
func (l Layer) ID() string {
	return fmt.Sprintf("%s %s %t %d %q %q %s%s",
		l.repo.Key, l.target.Tree, l.repo.BlobOf != nil, l.remote.Policy.MaxEntries, l.root, l.mountpoint, l.modules, l.ignore)
}

// moved returns another directory of the same commit as a layer, or nothing if it is no directory.
func (l Layer) moved(root, mountpoint string) ([]Layer, error) {
	l.root, l.mountpoint, l.modules = root, mountpoint, nil
	if dir, err := l.rootDir(); !dir.IsDir() {
		return nil, err
	}
	return []Layer{l}, nil
}

func (l Layer) rootDir() (snapshot.Place, error) {
	root, err := snapshot.Follow(l.repo.Objects, snapshot.Top(l.target.Tree), l.root)
	return root, l.Wrap(err)
}

// HasRoot reports whether the layer's root is a directory of its commit.
func (l Layer) HasRoot() bool {
	root, _ := l.rootDir() // whoever reads the layer gets the error
	return root.IsDir()
}

// Wrap says in which remote and commit an error arose.
func (l Layer) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return remoteError(l.remote, fmt.Errorf("%q at %s: %w", l.target.name, l.target.Commit.Short(), err))
}

// find takes a clean path, and returns a place that may be no file.
func (l Layer) find(path string) (snapshot.Place, error) {
	if l.ignore.Hides(path) {
		return snapshot.Place{Mode: snapshot.Nowhere}, nil
	}
	if l.mountpoint != "" {
		var isUnder bool
		path, isUnder = strings.CutPrefix(path, l.mountpoint+"/")
		if !isUnder {
			return snapshot.Place{Mode: snapshot.Nowhere}, nil
		}
	}
	found, err := snapshot.Follow(l.repo.Objects, snapshot.Top(l.target.Tree), l.root+"/"+path)
	return found, l.Wrap(err)
}

// source takes a path under the mountpoint, and returns it as the repository has it.
func (l Layer) source(served string) string {
	return strings.TrimPrefix(path.Join(l.root, strings.TrimPrefix(served, l.mountpoint)), "/")
}

func (l Layer) blobOf(file snapshot.Place) (store.ID, error) {
	if l.repo.BlobOf == nil {
		return file.ID, nil
	}
	return l.repo.BlobOf(l.target.Commit, file)
}

// Content walks the layer, through the links that lead to directories too. It fails if it has an LFS file that cannot be had.
func (l Layer) Content(warn Warn) (Content, error) { return l.collect(warn, Layer.blobOf) }

// Committed is Content with LFS pointers left as they are, for whoever needs no file's content.
func (l Layer) Committed(warn Warn) (Content, error) { return l.collect(warn, ownBlob) }

// blobFunc chooses the blob of a file.
type blobFunc func(l Layer, file snapshot.Place) (store.ID, error)

func ownBlob(_ Layer, file snapshot.Place) (store.ID, error) { return file.ID, nil }

func (l Layer) collect(warn Warn, blobOf blobFunc) (Content, error) {
	w := &walker{Layer: l, warn: warn, blobOf: blobOf, content: Content{Links: map[string]string{}}}
	root, err := l.rootDir()
	if err != nil {
		return Content{}, err
	}
	if !root.IsDir() {
		w.warnf("root %q is not a directory there, so it serves no files", l.root)
		return w.content, nil
	}
	for dir := l.mountpoint; dir != "" && dir != "."; dir = path.Dir(dir) {
		w.content.Dirs = append(w.content.Dirs, dir)
	}
	if err := w.walk(root, l.mountpoint, false); err != nil {
		return Content{}, l.Wrap(err)
	}
	if l.ignore != nil {
		w.content.drop(l.ignore.Hides)
	}
	return w.content, nil
}

func (c *Content) drop(hides func(path string) bool) {
	c.Files = slices.DeleteFunc(c.Files, func(file snapshot.File) bool { return hides(file.Path) })
	c.Dirs, c.Dangling = slices.DeleteFunc(c.Dirs, hides), slices.DeleteFunc(c.Dangling, hides)
	maps.DeleteFunc(c.Links, func(path, _ string) bool { return hides(path) })
}

type walker struct {
	Layer
	warn    Warn
	blobOf  blobFunc
	content Content
	// open holds the directories being walked. Entering one again would never end.
	open    []store.ID
	entries int64
}

func (w *walker) warnf(format string, args ...any) {
	w.warn(remoteError(w.remote, fmt.Errorf("%q: %s", w.target.name, fmt.Sprintf(format, args...))).Error())
}

func (w *walker) walk(dir snapshot.Place, prefix string, throughLink bool) error {
	tree, err := w.repo.Objects.Tree(dir.ID)
	if err != nil {
		return err
	}
	w.entries += int64(len(tree))
	if w.entries > w.remote.Policy.MaxEntries {
		return fmt.Errorf("its directory links expand to more than %d paths. Remove some or raise gitsnap_max_entries",
			w.remote.Policy.MaxEntries)
	}
	if limit := w.remote.Source.Limits.TreeDepth; len(w.open) > limit {
		return fmt.Errorf("its directory links nest more than %d deep. Remove some or raise gitsnap_max_tree_depth", limit)
	}
	w.open = append(w.open, dir.ID)
	for _, entry := range tree {
		if err := w.visit(dir, entry, path.Join(prefix, entry.Name), throughLink); err != nil {
			return err
		}
	}
	w.open = w.open[:len(w.open)-1]
	return nil
}

func (w *walker) visit(dir snapshot.Place, entry snapshot.TreeEntry, path string, throughLink bool) (err error) {
	if !utf8.ValidString(entry.Name) {
		w.warnf("leaving out %q, since Salt cannot carry a name that is not UTF-8", path)
		return nil
	}
	at := dir.Child(entry)
	if entry.Mode == snapshot.ModeLink {
		if at, err = w.visitLink(dir, entry, path, throughLink); err != nil {
			return err
		}
		throughLink = true
	}
	switch {
	case at.IsFile():
		blob, err := w.blobOf(w.Layer, at)
		if err != nil && !w.ignore.Hides(path) {
			return err
		}
		w.content.Files = append(w.content.Files, snapshot.File{Path: path, Mode: at.Mode, Blob: blob})
	case at.IsDir():
		w.content.Dirs = append(w.content.Dirs, path)
		if entry.Mode != snapshot.ModeLink || !slices.Contains(w.open, at.ID) {
			return w.walk(at, path, throughLink)
		}
		w.content.hasLoop = true
	case at.Mode == snapshot.Outside:
		w.warnf("not following the symlink %q, which leads out of the repository", path)
	default:
		w.warnf("the symlink %q leads to nothing", path)
		w.content.Dangling = append(w.content.Dangling, path)
	}
	return nil
}

func (w *walker) visitLink(dir snapshot.Place, entry snapshot.TreeEntry, path string, throughLink bool) (snapshot.Place, error) {
	text, err := w.repo.Objects.LinkTarget(entry.ID)
	if err != nil {
		return snapshot.Place{}, err
	}
	// A minion that keeps the outer link gets this one through it.
	if !throughLink && text != "" && utf8.ValidString(text) {
		w.content.Links[path] = text
	}
	return snapshot.Follow(w.repo.Objects, dir, entry.Name)
}
