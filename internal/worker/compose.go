package worker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

// composer puts the submodules and LFS files of commits in their places, in trees of its own making.
type composer struct {
	ComposeRequest
	objects   objectSet
	inspector *inspector
	// made holds the content of the trees that the packs lack.
	made map[store.ID][]byte
	// done holds directories by their key, and foundPlain the keys of large ones without parts.
	done       map[store.ID]assembly
	foundPlain map[store.ID]bool
	// steps counts the work on the current commit.
	steps int
	// listsLFS makes a lack of every LFS file, and of what is wrong with one no flaw of its commit.
	listsLFS bool
}

// assembly is a directory with its parts in place, less those that it lacks.
type assembly struct {
	tree store.ID
	// submodules has a commit for each place at which it is.
	submodules []store.ID
	lacks      []lack
	// paths counts the entries that were searched.
	paths int
	// fileBytes adds up the LFS files, at each place too.
	fileBytes int64
}

type lack struct {
	Part
	path string
	// These are set only with listsLFS. flaw has the fix too.
	pointer store.ID
	flaw    string
}

// explain has no fix for a part that has not been tried.
func (l lack) explain(failed map[Part]Failure) (cause, fix string) {
	failure, hasFailed := failed[l.Part]
	if !hasFailed {
		return l.String() + " has not been fetched", ""
	}
	return l.String() + " cannot be had: " + failure.Cause,
		cmp.Or(strings.TrimSuffix(failure.Fix, "."), "Check that server, and run salt-run gitsnap.update")
}

func (l lack) String() string {
	if l.IsLFS {
		return fmt.Sprintf("its LFS file %.200q (from %s)", l.path, cmp.Or(l.Server, l.URL))
	}
	return fmt.Sprintf("its submodule %.200q (%s at %s)", l.path, l.URL, l.Commit.Short())
}

// partFlaw is a flaw in what a commit says of its parts, which no later fetch can mend.
type partFlaw struct{ cause, fix string }

func (f *partFlaw) Error() string { return f.cause }

func newComposer(request ComposeRequest, cache *packCache) (*composer, error) {
	objects, err := cache.open(request.Packs, request.Staged...)
	return &composer{
		ComposeRequest: request, objects: objects, inspector: newInspector(objects, request.Source.Limits, request.Complete),
		made: map[store.ID][]byte{}, done: map[store.ID]assembly{}, foundPlain: map[store.ID]bool{},
	}, cmp.Or(err, objects.damage)
}

func compose(request ComposeRequest, cache *packCache) (Composed, error) {
	c, err := newComposer(request, cache)
	if err != nil {
		return Composed{}, err
	}
	objects := c.objects
	result, needed := Composed{Tips: map[store.ID]store.Tip{}, Plain: c.foundPlain}, map[Part]bool{}
	if result.Named, err = objects.resolve(request.Prefixes); err != nil {
		return Composed{}, err
	}
	for _, id := range slices.AppendSeq(request.Commits, maps.Values(result.Named)) {
		tip, lacks, err := c.tip(id)
		if errors.Is(err, errMissing) {
			maps.DeleteFunc(result.Named, func(_ string, named store.ID) bool { return named == id })
			continue
		} else if err != nil {
			return Composed{}, err
		}
		result.Tips[id] = tip
		for _, lack := range lacks {
			if _, hasFailed := request.Failed[lack.Part]; !hasFailed && !needed[lack.Part] {
				needed[lack.Part], result.Needed = true, append(result.Needed, lack.Part)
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
			return Composed{NeedsStaging: true}, nil
		}
		result.Staged = filepath.Join(request.Staging, "composed")
		if err := writeTrees(objects.dir, result.Staged, made); err != nil {
			return Composed{}, err
		}
		if c.inspector.objects, err = cache.open(request.Packs, append(request.Staged, result.Staged)...); err != nil {
			return Composed{}, err
		}
	}
	result.Dropped = c.dropped()
	err = c.measure(result.Tips)
	result.Complete = c.inspector.survey.WorthKeeping()
	return result, err
}

func (c *composer) dropped() (keys []string) {
	for key, blob := range c.Files {
		if _, err := c.objects.locate(blob); err != nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s objectSet) resolve(prefixes []string) (map[string]store.ID, error) {
	commits := map[string]store.ID{}
	for _, prefix := range prefixes {
		matches, err := s.commitsWithPrefix(prefix)
		if err != nil {
			return nil, err
		}
		if len(matches) == 1 {
			commits[prefix] = matches[0]
		}
	}
	return commits, nil
}

func (c *composer) assembleTip(id store.ID) (store.Tip, assembly, error) {
	tip, err := c.inspector.tip(id)
	if err != nil || tip.Flaw != "" {
		return tip, assembly{}, err
	}
	c.steps = 0
	whole, err := c.top(&repository{url: c.Source.URL}, tip.Tree)
	if unfit, isUnfit := errors.AsType[*partFlaw](err); isUnfit {
		tip.Flaw, tip.Fix = unfit.cause, unfit.fix
		return tip, assembly{}, nil
	} else if flaw, isFlaw := errors.AsType[*snapshot.Flaw](err); isFlaw {
		tip.Flaw, tip.Option = flaw.Cause, flaw.Option
		return tip, assembly{}, nil
	}
	tip.Tree, tip.Submodules = whole.tree, store.ListOf(whole.submodules...)
	return tip, whole, err
}

func (c *composer) tip(id store.ID) (store.Tip, []lack, error) {
	tip, whole, err := c.assembleTip(id)
	if err != nil {
		return tip, nil, err
	}
	refusal, err := c.distrust(tip, whole.lacks)
	if refusal != "" {
		// It is lacking, so that each fetch looks at the keys again.
		cause, fix, _ := strings.Cut(refusal, ". ")
		tip.Lacking, tip.Flaw, tip.Fix = true, cause, cmp.Or(fix, "Push one that is signed by a trusted key")
		return tip, nil, nil
	}
	if len(whole.lacks) > 0 {
		tip.Lacking = true
		tip.Flaw, tip.Fix = whole.lacks[0].explain(c.Failed)
		if more := len(whole.lacks) - 1; more > 0 {
			tip.Flaw += fmt.Sprintf("; it lacks %d more", more)
		}
	}
	return tip, whole.lacks, err
}

// measure holds the composed commits to the limits, and proves them complete.
func (c *composer) measure(tips map[store.ID]store.Tip) error {
	for id, tip := range tips {
		if tip.Flaw != "" {
			continue
		}
		var err error
		tip.Entries, err = c.inspector.survey.Count(tip.Tree)
		if flaw, isFlaw := errors.AsType[*snapshot.Flaw](err); isFlaw {
			tip.Flaw, tip.Option = "with its parts, "+flaw.Cause, flaw.Option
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
	if _, err := c.objects.locate(id); err != nil && id != emptyTree {
		c.made[id] = content
	}
	return id
}

// madeFor returns nothing if only a commit that then proved unfit has made trees.
func (c *composer) madeFor(tips map[store.ID]store.Tip) map[store.ID][]byte {
	if slices.ContainsFunc(slices.Collect(maps.Values(tips)), func(tip store.Tip) bool { return tip.Flaw == "" || tip.Lacking }) {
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
