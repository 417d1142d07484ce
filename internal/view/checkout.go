package view

import (
	"fmt"
	"path"
	"slices"
	"unicode/utf8"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
)

// CheckoutID is the same for two layers only if their Checkout is, where that is final.
func (l Layer) CheckoutID() string {
	return fmt.Sprintf("%s %s %q %d %v", l.ID(), l.Commit(), l.branch(), l.remote.Source.Depth, l.remote.Policy)
}

func (l Layer) branch() string {
	if _, isBranch := l.repo.Refs[config.BranchPrefix+l.target.name]; isBranch {
		return l.target.name
	}
	return ""
}

// Bare lays out only the layer's own files, and no symlink. It is for a repository that nobody has vouched for.
func (l Layer) Bare(warn Warn) (*snapshot.Layout, error) {
	content, err := l.Content(warn)
	return snapshot.NewLayout(content.Files, "", ""), err
}

// Checkout lays the layer out as stock git_pillar does, since templates count on that: all of the commit,
// with its symlinks and a .git, and a link for the mountpoint. It is not final while it lacks an LFS file.
func (l Layer) Checkout(warn Warn) (layout *snapshot.Layout, isFinal bool, err error) {
	mountpoint := l.mountpoint
	l.mountpoint = ""
	// It has the root's faults and warnings.
	content, err := l.Content(warn)
	if err != nil {
		return nil, false, err
	}
	c := &checkout{Layer: l, warn: warn, isFinal: true}
	if err := c.walk(snapshot.Top(l.target.Tree), snapshot.WorkTree); err != nil {
		return nil, false, l.Wrap(err)
	}
	rootDir, err := l.rootDir()
	realRoot := path.Join(snapshot.WorkTree, rootDir.Path())
	if content.hasLoop { // Salt would walk round it
		c.files = slices.DeleteFunc(c.files, func(file snapshot.File) bool { return snapshot.IsUnder(file.Path, realRoot) })
		for _, file := range content.Files {
			file.Path = path.Join(realRoot, file.Path)
			c.files = append(c.files, file)
		}
	}
	root := path.Join(snapshot.WorkTree, l.root)
	if mountpoint != "" {
		root = "links"
		c.files = append(c.files, snapshot.Link(path.Join(root, mountpoint), realRoot))
	}
	files := slices.Concat(c.files, snapshot.GitDir(l.remote.Source, l.branch(), l.Commit()))
	return snapshot.NewLayout(files, root, realRoot), c.isFinal, err
}

type checkout struct {
	Layer
	warn    Warn
	files   []snapshot.File
	isFinal bool
}

func (c *checkout) walk(dir snapshot.Place, prefix string) error {
	tree, err := c.repo.Objects.Tree(dir.ID)
	for i := 0; i < len(tree) && err == nil; i++ {
		if entry := tree[i]; utf8.ValidString(entry.Name) {
			err = c.visit(dir, entry, prefix+"/"+entry.Name)
		}
	}
	return err
}

func (c *checkout) visit(dir snapshot.Place, entry snapshot.TreeEntry, at string) error {
	switch place := dir.Child(entry); {
	case place.IsDir():
		return c.walk(place, at)
	case place.IsFile():
		blob, err := c.blobOf(place)
		if err != nil {
			// Beside the root, it need not be pillar's at all.
			c.warn(c.Wrap(fmt.Errorf("a pillar template that reads %q gets its LFS pointer: %w", place.Path(), err)).Error())
			blob, c.isFinal = place.ID, false
		}
		c.files = append(c.files, snapshot.File{Path: at, Mode: place.Mode, Blob: blob})
		return nil
	}
	target, err := snapshot.Follow(c.repo.Objects, dir, entry.Name)
	if target.IsDir() || target.IsFile() {
		c.files = append(c.files, snapshot.Link(at, path.Join(snapshot.WorkTree, target.Path())))
	}
	return err
}
