package compose

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/lfs"
	"gitsnap/internal/git/submodule"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

const (
	maxSubmodules, maxNesting = 1000, 8
	// maxSteps bounds the search of one commit to some seconds. A step is about what lfs.Attributes counts in.
	maxSteps, stepsPerEntry, stepsPerRead = 400_000_000, 16, 512
	// plainWorthKeeping is the number of paths from which a directory is slower to search than to remember.
	plainWorthKeeping = 64
)

// repository is the commit being composed, or one of its submodules.
type repository struct {
	url string
	// path is where it is in the whole, with a last slash, or empty.
	path    string
	nesting int
	modules submodule.Modules
	files   Origin
	// filesErr says why .lfsconfig cannot be used, which matters only if there is an LFS file.
	filesErr error
}

// place is a directory in a repository, and all that decides what becomes of its entries.
type place struct {
	*repository
	// dir ends in a slash, or is empty.
	dir        string
	attributes lfs.Attributes
	// context is a hash of the repository's settings, and rules one of the attributes.
	context, rules store.ID
}

func hashOf(values ...any) store.ID { return sha1.Sum(fmt.Appendf(nil, "%#v", values)) }

// top takes the tree of a commit that is whole and not refused.
func (c *composer) top(repo *repository, id store.ID) (assembly, error) {
	tree, err := c.objects.WholeTree(id)
	if err != nil {
		return assembly{}, err
	}
	var gitmodules, lfsconfig []byte
	if c.Source.Submodules {
		if gitmodules, err = c.settings(tree, repo.path, ".gitmodules"); err != nil {
			return assembly{}, err
		}
		repo.modules = submodule.Parse(gitmodules)
	}
	if c.Source.LFS {
		if lfsconfig, err = c.settings(tree, repo.path, ".lfsconfig"); err != nil {
			return assembly{}, err
		}
		repo.files = Origin{URL: repo.url, IsLFS: true}
		repo.files.Server, repo.filesErr = lfs.ParseConfig(lfsconfig, repo.url)
	}
	return c.directory(place{repository: repo, context: hashOf(repo.url, repo.path, repo.nesting, string(gitmodules), string(lfsconfig))}, id)
}

// settings returns nothing for a symlink, which git does not follow either.
func (c *composer) settings(tree snapshot.Tree, dir, name string) ([]byte, error) {
	entry, _ := tree.Lookup(name)
	if !isFile(entry) {
		return nil, nil
	}
	content, isSmall, err := c.objects.ReadSmall(entry.ID, snapshot.MaxSettingsSize)
	c.steps += stepsPerRead + 64*len(content)
	if err == nil && !isSmall {
		err = fault.Bad("its %.200q is larger than %v", dir+name, config.Size(snapshot.MaxSettingsSize))
	}
	return content, err
}

func isFile(entry snapshot.TreeEntry) bool { return snapshot.Place{Mode: entry.Mode}.IsFile() }

// directory searches a tree once for each way in which it could come out.
func (c *composer) directory(at place, id store.ID) (assembly, error) {
	// Whether it has any dependency depends only on the attributes, and without those not even on its place,
	// except that macros count only at the top.
	plainKey := id
	if !at.attributes.IsEmpty() || at.dir == "" {
		plainKey = hashOf(id, at.rules, at.dir)
	}
	if c.Plain[plainKey] {
		return assembly{tree: id, paths: plainWorthKeeping}, nil
	}
	if whole, isDone := c.done[plainKey]; isDone {
		return whole, nil
	}
	key := hashOf(plainKey, at.context, at.dir)
	if whole, isDone := c.done[key]; isDone {
		return whole, nil
	}
	whole, err := c.assemble(at, id)
	if err != nil {
		return whole, err
	}
	if whole.tree == id {
		key = plainKey
		if whole.paths >= plainWorthKeeping {
			c.foundPlain[plainKey] = true
		}
	}
	c.done[key] = whole
	return whole, nil
}

func (c *composer) assemble(at place, id store.ID) (assembly, error) {
	tree, err := c.objects.WholeTree(id)
	if err != nil {
		return assembly{}, err
	}
	if c.Source.LFS {
		content, err := c.settings(tree, at.path+at.dir, snapshot.AttributesFile)
		if err != nil {
			return assembly{}, err
		} else if len(content) > 0 {
			at.attributes, at.rules = at.attributes.With(at.dir, content), hashOf(at.rules, at.dir, string(content))
		}
	}
	c.steps += stepsPerRead + len(tree)*(stepsPerEntry+at.attributes.Cost())
	if c.steps > maxSteps {
		return assembly{}, fault.Bad("it has too many paths or attributes to be searched for submodules and LFS files")
	}

	whole, isChanged := assembly{tree: id, paths: len(tree)}, false
	var composed snapshot.Tree
	for _, entry := range tree {
		child, path := assembly{tree: entry.ID}, at.dir+entry.Name
		switch {
		case entry.Mode == snapshot.ModeDir:
			below := at
			below.dir = path + "/"
			child, err = c.directory(below, entry.ID)
		case entry.Mode == snapshot.ModeSubmodule && c.Source.Submodules:
			entry.Mode = snapshot.ModeDir
			child, err = c.submodule(at.repository, path, entry.ID)
		case isFile(entry) && at.attributes.Tracks(path):
			child, err = c.file(at.repository, path, entry.ID)
		}
		if err == nil {
			err = whole.take(child, c.Source.Limits)
		}
		if err != nil {
			return assembly{}, err
		}
		isChanged = isChanged || child.tree != entry.ID
		if !child.tree.IsZero() {
			entry.ID = child.tree
			composed = append(composed, entry)
		}
	}
	if isChanged {
		whole.tree = c.add(composed)
	}
	return whole, nil
}

func (a *assembly) take(child assembly, limits config.Limits) error {
	a.submodules, a.lacks = append(a.submodules, child.submodules...), append(a.lacks, child.lacks...)
	a.paths, a.fileBytes = min(a.paths+child.paths, plainWorthKeeping), a.fileBytes+child.fileBytes
	switch {
	case len(a.submodules) > maxSubmodules:
		return fault.Bad("it has more than %d submodules", maxSubmodules)
	case a.fileBytes > int64(limits.PackSize):
		return fault.OverLimit("max_pack_size", "its LFS files take more than %v", limits.PackSize)
	}
	return nil
}

// submodule has a zero tree for one that is left out.
func (c *composer) submodule(parent *repository, path string, commit store.ID) (assembly, error) {
	repo := &repository{path: parent.path + path + "/", nesting: parent.nesting + 1}
	shown := parent.path + path
	var err error
	repo.url, err = parent.modules.URLOf(path, shown, parent.url, c.Source)
	if err != nil || repo.url == "" {
		return assembly{}, err
	}
	if repo.nesting > maxNesting {
		return assembly{}, fault.Bad("its submodules nest more than %d deep", maxNesting)
	}
	tip, err := c.inspector.Tip(commit)
	switch {
	case errors.Is(err, git.ErrMissing):
		return assembly{submodules: []store.ID{commit}, lacks: []missing{{Dependency: Dependency{Origin: Origin{URL: repo.url}, Commit: commit}, path: shown}}}, nil
	case err != nil:
		return assembly{}, err
	case tip.Commit != commit:
		return assembly{}, fault.Bad("its submodule %.200q is at %s, which is no commit", shown, commit.Short())
	case tip.Fault != "":
		return assembly{}, fault.OverLimit(tip.Option, "in its submodule %.200q, %s", shown, tip.Fault)
	}
	inner, err := c.top(repo, tip.Tree)
	inner.submodules = append([]store.ID{commit}, inner.submodules...)
	return inner, err
}

// file gives the blob as the tree of its result. As for git-lfs, one that is no pointer is its own content.
func (c *composer) file(repo *repository, path string, blob store.ID) (assembly, error) {
	c.steps += stepsPerRead
	content, _, err := c.objects.ReadSmall(blob, lfs.MaxPointerSize)
	if err != nil {
		return assembly{}, err
	}
	pointer, err := lfs.ParsePointer(content)
	if errors.Is(err, lfs.ErrNoPointer) {
		return assembly{tree: blob}, nil
	}
	file := missing{Dependency: Dependency{Origin: repo.files, File: pointer}, path: repo.path + path}
	err = c.checkFile(repo, file, err)
	if c.listsLFS {
		file.pointer = blob
		if bad := fault.Of(err); bad != nil {
			file.unusable = bad.Cause + ". " + strings.TrimSuffix(bad.FixOrRemoval(), ".")
		}
		return assembly{lacks: []missing{file}}, nil
	}
	whole := assembly{tree: c.contentOf(pointer), fileBytes: pointer.Size}
	if whole.tree.IsZero() {
		whole.lacks = []missing{file}
	}
	return whole, err
}

func (c *composer) checkFile(repo *repository, file missing, parseErr error) error {
	switch size, limit := config.Size(file.File.Size), c.Source.Limits.FileSize; {
	case parseErr != nil:
		return fault.Bad("%.200q cannot be served, since %v", file.path, parseErr).WithFix("Add the file again with a plain git-lfs, and push")
	case size > limit:
		return fault.OverLimit("max_file_size", "its LFS file %.200q has %v, which is more than %v", file.path, size, limit)
	case repo.filesErr != nil:
		return fault.Bad("its %.200q cannot be used: %v", repo.path+".lfsconfig", repo.filesErr).WithFix("Correct lfs.url there, and push")
	}
	return nil
}

// contentOf is zero for a file that is not in the packs.
func (c *composer) contentOf(pointer lfs.Pointer) store.ID {
	blob := c.Files[pointer.String()]
	if !c.objects.Has(blob) {
		return store.ID{}
	}
	return blob
}
