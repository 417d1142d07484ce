// Package compose puts the submodules and LFS files of commits in their places, in trees of its own making.
// It runs only in workers, and publishes nothing. Only Fetch uses the network.
package compose

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Request names the commits to work on.
type Request struct {
	Source config.Source
	// Prefixes names more commits, by the start of their ids.
	Commits  []store.ID
	Prefixes []string
	// Staging is an empty directory for the new trees, or "" if none may be written.
	Staging string
	// Files is that of the store's Dependencies.
	Files map[string]store.ID
	// Failed says why dependencies could not be fetched.
	Failed map[Dependency]fault.Error
	Signed Signed
	// Known is as in a git.FetchRequest. Plain holds the directories that earlier calls have found to have no dependencies.
	Known snapshot.Extents
	Plain map[store.ID]bool
}

// Search is what any search of commits finds.
type Search struct {
	// Needed lists the dependencies that are neither here nor failed. The rest of a result is final once it is empty.
	Needed []Dependency
	// Dropped lists the keys of Files whose blobs the packs no longer have.
	Dropped []string
	Plain   map[store.ID]bool
}

// Found returns the Search in a result.
func (s Search) Found() Search { return s }

// Result is that of Compose.
type Result struct {
	Search
	// NeedsStaging is set, and nothing else, if there are new trees and no place for them.
	NeedsStaging bool
	// Tips leaves out a commit that the packs do not hold whole. While anything is Needed,
	// each commit that needs it has a Lacking tip that says so, and no tip has a tree.
	Tips map[store.ID]store.Tip
	// Named holds each of the prefixes that is of exactly one of them.
	Named map[string]store.ID
	// Staged is the synced pack of new trees without its extension, or empty.
	Staged string
	Known  snapshot.Extents
}

type composer struct {
	Request
	objects   git.Objects
	inspector *git.Inspector
	// made holds the content of the trees that the packs lack.
	made map[store.ID][]byte
	// done holds directories by their key, and foundPlain the keys of large ones without dependencies.
	done       map[store.ID]assembly
	foundPlain map[store.ID]bool
	// steps counts the work on the current commit.
	steps int
	// listsLFS counts every LFS file as missing, and refuses no commit for what is wrong with one.
	listsLFS bool
}

// assembly is a directory with its dependencies in place, less those that it lacks.
type assembly struct {
	tree store.ID
	// submodules has a commit for each place at which it is.
	submodules []store.ID
	lacks      []missing
	// paths counts the entries that were searched.
	paths int
	// fileBytes adds up the LFS files, at each place too.
	fileBytes int64
}

func newComposer(objects git.Objects, request Request) *composer {
	return &composer{
		Request: request, objects: objects, inspector: git.NewInspector(objects, request.Source.Limits, request.Known),
		made: map[store.ID][]byte{}, done: map[store.ID]assembly{}, foundPlain: map[store.ID]bool{},
	}
}

// Compose returns tips whose trees have their dependencies in place.
func Compose(objects git.Objects, request Request) (Result, error) {
	named, err := objects.Resolve(request.Prefixes)
	if err := cmp.Or(objects.Damage, err); err != nil {
		return Result{}, err
	}
	c, needed := newComposer(objects, request), map[Dependency]bool{}
	result := Result{Search: Search{Plain: c.foundPlain}, Tips: map[store.ID]store.Tip{}, Named: named}
	for _, id := range slices.AppendSeq(request.Commits, maps.Values(result.Named)) {
		tip, lacks, err := c.tip(id)
		if errors.Is(err, git.ErrMissing) {
			maps.DeleteFunc(result.Named, func(_ string, commit store.ID) bool { return commit == id })
			continue
		} else if err != nil {
			return Result{}, err
		}
		result.Tips[id] = tip
		for _, m := range lacks {
			if _, hasFailed := request.Failed[m.Dependency]; !hasFailed && !needed[m.Dependency] {
				needed[m.Dependency], result.Needed = true, append(result.Needed, m.Dependency)
			}
		}
	}
	if len(result.Needed) > 0 {
		for id, tip := range result.Tips {
			tip.Tree = store.ID{}
			result.Tips[id] = tip
		}
		return result, nil
	}

	if made := c.madeFor(result.Tips); len(made) > 0 {
		if request.Staging == "" {
			return Result{NeedsStaging: true}, nil
		}
		result.Staged = filepath.Join(request.Staging, "composed")
		if err := writeTrees(objects.Packs.Dir, result.Staged, made); err != nil {
			return Result{}, err
		}
		if err := c.inspector.Add(result.Staged); err != nil {
			return Result{}, err
		}
	}
	result.Dropped = c.dropped()
	err = c.measure(result.Tips)
	result.Known = c.inspector.Survey.WorthKeeping()
	return result, err
}

func (c *composer) dropped() (keys []string) {
	for key, blob := range c.Files {
		if !c.objects.Has(blob) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (c *composer) assembleTip(id store.ID) (store.Tip, assembly, error) {
	tip, err := c.inspector.Tip(id)
	if err != nil || tip.Fault != "" {
		return tip, assembly{}, err
	}
	c.steps = 0
	whole, err := c.top(&repository{url: c.Source.URL}, tip.Tree)
	if fault.Is(err, fault.BadCommit) {
		return tip.Refused(fault.Of(err)), assembly{}, nil
	}
	tip.Tree, tip.Submodules = whole.tree, store.ListOf(whole.submodules...)
	return tip, whole, err
}

func (c *composer) tip(id store.ID) (store.Tip, []missing, error) {
	tip, whole, err := c.assembleTip(id)
	if err != nil {
		return tip, nil, err
	}
	refusal, err := c.checkSigned(tip, whole.lacks)
	if refusal != "" {
		// It is lacking, so that each fetch looks at the keys again.
		cause, fix := fault.Split(refusal)
		tip.Lacking, tip.Fault, tip.Fix = true, cause, cmp.Or(fix, "Push one that is signed by a trusted key")
		return tip, nil, nil
	}
	if len(whole.lacks) > 0 {
		tip.Lacking = true
		tip.Fault, tip.Fix = whole.lacks[0].explain(c.Failed)
		if more := len(whole.lacks) - 1; more > 0 {
			tip.Fault += fmt.Sprintf("; it lacks %d more", more)
		}
	}
	return tip, whole.lacks, err
}

// measure holds the composed commits to the limits, and proves them complete.
func (c *composer) measure(tips map[store.ID]store.Tip) error {
	for id, tip := range tips {
		if tip.Fault != "" {
			continue
		}
		var err error
		tip.Entries, err = c.inspector.Survey.Count(tip.Tree)
		if fault.Is(err, fault.BadCommit) {
			tip = tip.Refused(fault.Of(err))
			tip.Fault = "with its submodules and LFS files, " + tip.Fault
		} else if err != nil {
			return err
		}
		tips[id] = tip
	}
	return nil
}

func (c *composer) add(tree snapshot.Tree) store.ID {
	content := tree.Encode()
	id := store.ID(plumbing.ComputeHash(plumbing.TreeObject, content))
	if !c.objects.Has(id) {
		c.made[id] = content
	}
	return id
}

// madeFor returns nothing if only a commit that then proved bad has made trees.
func (c *composer) madeFor(tips map[store.ID]store.Tip) map[store.ID][]byte {
	if slices.ContainsFunc(slices.Collect(maps.Values(tips)), func(tip store.Tip) bool { return tip.Fault == "" || tip.Lacking }) {
		return c.made
	}
	return nil
}

func writeTrees(dir store.Dir, path string, trees map[store.ID][]byte) error {
	writer, err := pack.Create(dir, path)
	if err != nil {
		return err
	}
	defer writer.Close()
	for _, content := range trees {
		if _, err := writer.AddNew(plumbing.TreeObject, int64(len(content)), func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		}); err != nil {
			return err
		}
	}
	return writer.Finish()
}
