package worker

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/lfs"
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
	modules modules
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

// top takes the tree of a commit that is whole and has no flaw.
func (c *composer) top(repo *repository, id store.ID) (assembly, error) {
	tree, err := c.tree(id)
	if err != nil {
		return assembly{}, err
	}
	var gitmodules, lfsconfig []byte
	if c.Source.Submodules {
		if gitmodules, err = c.settings(tree, repo.path, ".gitmodules"); err != nil {
			return assembly{}, err
		}
		repo.modules = parseModules(gitmodules)
	}
	if c.Source.LFS {
		if lfsconfig, err = c.settings(tree, repo.path, ".lfsconfig"); err != nil {
			return assembly{}, err
		}
		repo.files = Origin{URL: repo.url, IsLFS: true}
		repo.files.Server, repo.filesErr = parseLFSConfig(lfsconfig, repo.url)
	}
	return c.directory(place{repository: repo, context: hashOf(repo.url, repo.path, repo.nesting, string(gitmodules), string(lfsconfig))}, id)
}

func (c *composer) tree(id store.ID) (snapshot.Tree, error) {
	content, err := c.objects.read(id, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}
	return snapshot.ParseWholeTree(content)
}

// settings returns nothing for a symlink, which git does not follow either.
func (c *composer) settings(tree snapshot.Tree, dir, name string) ([]byte, error) {
	entry, _ := tree.Lookup(name)
	if !isFile(entry) {
		return nil, nil
	}
	content, isSmall, err := c.objects.readSmall(entry.ID, snapshot.MaxSettingsSize)
	if c.steps += stepsPerRead + 64*len(content); err == nil && !isSmall {
		err = &snapshot.Flaw{Cause: fmt.Sprintf("its %.200q is larger than %v", dir+name, config.Size(snapshot.MaxSettingsSize))}
	}
	return content, err
}

func isFile(entry snapshot.Entry) bool { return snapshot.Place{Mode: entry.Mode}.IsFile() }

// directory searches a tree once for each way in which it could come out.
func (c *composer) directory(at place, id store.ID) (assembly, error) {
	// Whether it has any part depends only on the attributes, and without those not even on its place,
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
		if key = plainKey; whole.paths >= plainWorthKeeping {
			c.foundPlain[plainKey] = true
		}
	}
	c.done[key] = whole
	return whole, nil
}

func (c *composer) assemble(at place, id store.ID) (assembly, error) {
	tree, err := c.tree(id)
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
	if c.steps += stepsPerRead + len(tree)*(stepsPerEntry+at.attributes.Cost()); c.steps > maxSteps {
		return assembly{}, &snapshot.Flaw{Cause: "it has too many paths or attributes to be searched for submodules and LFS files"}
	}

	whole, isChanged := assembly{tree: id, paths: len(tree)}, false
	var composed snapshot.Tree
	for _, entry := range tree {
		part, path := assembly{tree: entry.ID}, at.dir+entry.Name
		switch {
		case entry.Mode == snapshot.ModeDir:
			below := at
			below.dir = path + "/"
			part, err = c.directory(below, entry.ID)
		case entry.Mode == snapshot.ModeSubmodule && c.Source.Submodules:
			entry.Mode = snapshot.ModeDir
			part, err = c.submodule(at.repository, path, entry.ID)
		case isFile(entry) && at.attributes.Tracks(path):
			part, err = c.file(at.repository, path, entry.ID)
		}
		if err == nil {
			err = whole.take(part, c.Source.Limits)
		}
		if err != nil {
			return assembly{}, err
		}
		if isChanged = isChanged || part.tree != entry.ID; !part.tree.IsZero() {
			entry.ID = part.tree
			composed = append(composed, entry)
		}
	}
	if isChanged {
		whole.tree = c.add(composed)
	}
	return whole, nil
}

func (a *assembly) take(part assembly, limits config.Limits) error {
	a.submodules, a.lacks = append(a.submodules, part.submodules...), append(a.lacks, part.lacks...)
	a.paths, a.fileBytes = min(a.paths+part.paths, plainWorthKeeping), a.fileBytes+part.fileBytes
	switch {
	case len(a.submodules) > maxSubmodules:
		return &snapshot.Flaw{Cause: fmt.Sprintf("it has more than %d submodules", maxSubmodules)}
	case a.fileBytes > int64(limits.PackSize):
		return &snapshot.Flaw{Cause: fmt.Sprintf("its LFS files take more than %v", limits.PackSize), Option: "max_pack_size"}
	}
	return nil
}

// submodule has a zero tree for one that is left out.
func (c *composer) submodule(parent *repository, path string, commit store.ID) (assembly, error) {
	repo := &repository{path: parent.path + path + "/", nesting: parent.nesting + 1}
	shown := parent.path + path
	var err error
	if repo.url, err = parent.modules.urlOf(path, shown, parent.url, c.Source); err != nil || repo.url == "" {
		return assembly{}, err
	}
	if repo.nesting > maxNesting {
		return assembly{}, &snapshot.Flaw{Cause: fmt.Sprintf("its submodules nest more than %d deep", maxNesting)}
	}
	tip, err := c.inspector.tip(commit)
	switch {
	case errors.Is(err, errMissing):
		return assembly{submodules: []store.ID{commit}, lacks: []lack{{Part: Part{Origin: Origin{URL: repo.url}, Commit: commit}, path: shown}}}, nil
	case err != nil:
		return assembly{}, err
	case tip.Commit != commit:
		return assembly{}, &snapshot.Flaw{Cause: fmt.Sprintf("its submodule %.200q is at %s, which is no commit", shown, commit.Short())}
	case tip.Flaw != "":
		return assembly{}, &snapshot.Flaw{Cause: fmt.Sprintf("in its submodule %.200q, %s", shown, tip.Flaw), Option: tip.Option}
	}
	inner, err := c.top(repo, tip.Tree)
	inner.submodules = append([]store.ID{commit}, inner.submodules...)
	return inner, err
}

// file gives the blob as the tree of its result. As for git-lfs, one that is no pointer is its own content.
func (c *composer) file(repo *repository, path string, blob store.ID) (assembly, error) {
	c.steps += stepsPerRead
	content, _, err := c.objects.readSmall(blob, lfs.MaxPointerSize)
	if err != nil {
		return assembly{}, err
	}
	pointer, err := lfs.ParsePointer(content)
	if errors.Is(err, lfs.ErrNoPointer) {
		return assembly{tree: blob}, nil
	}
	file := lack{Part: Part{Origin: repo.files, File: pointer}, path: repo.path + path}
	flaw := c.flawOfFile(repo, file, err)
	if c.listsLFS {
		file.pointer, file.flaw = blob, withFix(flaw)
		return assembly{lacks: []lack{file}}, nil
	}
	whole := assembly{tree: c.contentOf(pointer), fileBytes: pointer.Size}
	if whole.tree.IsZero() {
		whole.lacks = []lack{file}
	}
	return whole, flaw
}

func (c *composer) flawOfFile(repo *repository, file lack, parseErr error) error {
	switch size, limit := config.Size(file.File.Size), c.Source.Limits.FileSize; {
	case parseErr != nil:
		return &partFlaw{fmt.Sprintf("%.200q cannot be served, since %v", file.path, parseErr), "Add the file again with a plain git-lfs, and push"}
	case size > limit:
		return &snapshot.Flaw{Cause: fmt.Sprintf("its LFS file %.200q has %v, which is more than %v", file.path, size, limit), Option: "max_file_size"}
	case repo.filesErr != nil:
		return &partFlaw{fmt.Sprintf("its %.200q cannot be used: %v", repo.path+".lfsconfig", repo.filesErr), "Correct lfs.url there, and push"}
	}
	return nil
}

// withFix is empty for nil.
func withFix(flaw error) string {
	if unfit, isUnfit := errors.AsType[*partFlaw](flaw); isUnfit {
		return unfit.cause + ". " + unfit.fix
	}
	if overLimit, isOver := errors.AsType[*snapshot.Flaw](flaw); isOver {
		return overLimit.Cause + ". " + strings.TrimSuffix(FixForFlaw(overLimit), ".")
	}
	return ""
}

// contentOf is zero for a file that is not in the packs.
func (c *composer) contentOf(pointer lfs.Pointer) store.ID {
	blob := c.Files[pointer.String()]
	if _, err := c.objects.locate(blob); err != nil {
		return store.ID{}
	}
	return blob
}
