package worker

import (
	"bytes"
	"fmt"
	"math"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

var flawTooDeep = fmt.Sprintf("its directories nest more than %d deep", snapshot.MaxDepth)

// inspector proves that commits are complete, and measures them. It visits
// each distinct tree once, so a tiny repository that expands to billions of
// paths costs no more than its size.
type inspector struct {
	objects objectSet
	seen    map[store.ID]treeFacts
}

type treeFacts struct {
	entries int64
	height  int
	flaw    string
}

func newInspector(objects objectSet) *inspector {
	return &inspector{objects: objects, seen: map[store.ID]treeFacts{}}
}

// tip peels id to a commit and inspects that.
func (in *inspector) tip(id store.ID) (store.Tip, error) {
	tip := store.Tip{Object: id}
	encoded, err := in.objects.get(id)
	for err == nil && encoded.Type() == plumbing.TagObject {
		var tag object.Tag
		if tag.Decode(encoded) != nil {
			return tip, nil
		}
		id = store.ID(tag.Target)
		encoded, err = in.objects.get(id)
	}
	if err != nil || encoded.Type() != plumbing.CommitObject {
		return tip, err
	}

	tip.Commit = id
	var commit object.Commit
	if commit.Decode(encoded) != nil {
		tip.Flaw = "it is malformed"
		return tip, nil
	}
	tip.Tree = store.ID(commit.TreeHash)
	facts, err := in.tree(tip.Tree, 0)
	tip.Entries, tip.Flaw = facts.entries, facts.flaw
	return tip, err
}

func (in *inspector) tree(id store.ID, depth int) (treeFacts, error) {
	facts, seen := in.seen[id]
	if depth+facts.height > snapshot.MaxDepth {
		return treeFacts{flaw: flawTooDeep}, nil
	}
	if seen {
		return facts, nil
	}
	tree, flaw, err := in.readTree(id)
	if err != nil || flaw != "" {
		return treeFacts{flaw: flaw}, err
	}
	facts.entries = int64(len(tree))
	for _, entry := range tree {
		if entry.Mode != snapshot.ModeDir {
			if _, err := in.objects.locate(entry.ID); err != nil {
				return facts, err
			}
			continue
		}
		child, err := in.tree(entry.ID, depth+1)
		if err != nil || child.flaw != "" {
			return child, err
		}
		facts.entries = min(facts.entries+child.entries, math.MaxUint32)
		facts.height = max(facts.height, child.height+1)
	}
	in.seen[id] = facts
	return facts, nil
}

// The empty tree is in every repository, so a pack need not hold it.
var emptyTree = store.ID(plumbing.ComputeHash(plumbing.TreeObject, nil))

func (in *inspector) readTree(id store.ID) (tree snapshot.Tree, flaw string, err error) {
	if id == emptyTree {
		return nil, "", nil
	}
	encoded, err := in.objects.get(id)
	if err != nil {
		return nil, "", err
	}
	if encoded.Type() != plumbing.TreeObject {
		return nil, "one of its directories is not a tree", nil
	}
	var content bytes.Buffer
	if err := copyObject(&content, id, encoded); err != nil {
		return nil, "", err
	}
	tree, unsafe := snapshot.ParseTree(content.Bytes())
	if unsafe != nil {
		flaw = unsafe.Error()
	}
	return tree, flaw, nil
}
