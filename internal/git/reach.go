package git

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Keep names the objects that must stay readable, with all that is under them.
type Keep struct {
	// Commits may hold annotated tags too, and Prefixes are those of commit ids.
	Commits, Trees, Blobs []store.ID
	Prefixes              []string
	// Submodules holds commits whose history is never needed.
	Submodules []store.ID
	// Pointers is that of the store's Dependencies.
	Pointers map[store.ID]store.ID
}

// reach finds the objects that a Keep needs. It goes on past one that is missing, and notes that.
type reach struct {
	objects Objects
	// takesParent says whether to go on to a commit's parent.
	takesParent func(store.ID) bool
	// salvages lets it go on past a damaged pack too.
	salvages bool
	pointers map[store.ID]store.ID

	found map[store.ID]pack.Kind
	// incomplete holds the trees under which the packs lack something.
	incomplete map[store.ID]bool
}

func newReach(objects Objects) *reach {
	return &reach{
		objects: objects, takesParent: func(store.ID) bool { return false },
		found: map[store.ID]pack.Kind{}, incomplete: map[store.ID]bool{},
	}
}

func (r *reach) walk(keep Keep) error {
	r.pointers = keep.Pointers
	for _, id := range keep.Blobs {
		r.found[id] = plumbing.BlobObject
	}
	for _, id := range keep.Trees {
		if err := r.tree(id); err != nil {
			return err
		}
	}
	pending := keep.Commits
	for _, prefix := range keep.Prefixes {
		matches, err := r.objects.commitsWithPrefix(prefix)
		if r.tolerate(err) != nil {
			return err
		}
		pending = append(pending, matches...)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		next, err := r.commitOrTag(pending[0])
		if r.tolerate(err) != nil {
			return err
		}
		pending = append(pending, next...)
	}
	for _, id := range keep.Submodules {
		if _, err := r.commitOrTag(id); r.tolerate(err) != nil {
			return err
		}
	}
	return nil
}

func (r *reach) tolerate(err error) error {
	if errors.Is(err, ErrMissing) || fault.Is(err, fault.BadCommit) || r.salvages && fault.Is(err, fault.Damaged) {
		return nil
	}
	return err
}

// commitOrTag returns the commits and tags to go on with.
func (r *reach) commitOrTag(id store.ID) (next []store.ID, err error) {
	if _, isSeen := r.found[id]; isSeen {
		return nil, nil
	}
	kind, err := r.objects.kind(id)
	if err != nil {
		return nil, err
	}
	switch kind {
	case plumbing.TagObject:
		var tag object.Tag
		r.found[id], err = kind, r.objects.decode(id, kind, &tag)
		return []store.ID{store.ID(tag.Target)}, err
	case plumbing.CommitObject:
		var commit object.Commit
		r.found[id], err = kind, r.objects.decode(id, kind, &commit)
		if err != nil {
			return nil, err
		}
		for _, parent := range commit.ParentHashes {
			if r.takesParent(store.ID(parent)) {
				next = append(next, store.ID(parent))
			}
		}
		return next, r.tree(store.ID(commit.TreeHash))
	default:
		return nil, nil
	}
}

func (r *reach) tree(id store.ID) error {
	if r.found[id] == plumbing.TreeObject {
		return nil
	}
	r.found[id] = plumbing.TreeObject
	content, err := r.objects.read(id, plumbing.TreeObject)
	if err != nil {
		if r.tolerate(err) != nil {
			return err
		}
		r.incomplete[id] = true
		var extracted bytes.Buffer
		err = snapshot.CopyExtracted(r.objects.Packs.Dir, snapshot.KindTree, id, func(int64) (io.Writer, error) { return &extracted, nil })
		content = extracted.Bytes()
		if fault.IsOfMachine(err) {
			return err
		}
	}
	tree, _ := snapshot.ParseTree(content) // nothing under an unsafe one is ever served
	for _, entry := range tree {
		if entry.Mode != snapshot.ModeDir {
			// A malformed commit may give a tree as a file, and must not hide it from a sound one.
			r.found[entry.ID] = cmp.Or(r.found[entry.ID], plumbing.BlobObject)
			if content, isPointer := r.pointers[entry.ID]; isPointer {
				r.found[content] = plumbing.BlobObject
			}
			if _, err := r.objects.locate(entry.ID); err != nil {
				r.incomplete[id] = true
			}
		} else if err := r.tree(entry.ID); err != nil {
			return err
		} else if r.incomplete[entry.ID] {
			r.incomplete[id] = true
		}
	}
	return nil
}

// UnusedRequest asks which of Among nothing in Keep needs.
type UnusedRequest struct {
	Keep  Keep
	Among []store.ID
}

// Unused is the result of an UnusedRequest.
type Unused struct {
	IDs []store.ID
	// Walked counts the objects that are needed, which is what finding out has cost.
	Walked int
}

// FindUnused answers an UnusedRequest.
func (s Objects) FindUnused(request UnusedRequest) (Unused, error) {
	if s.Damage != nil {
		return Unused{}, s.Damage
	}
	needed := newReach(s)
	if err := needed.walk(request.Keep); err != nil {
		return Unused{}, err
	}
	ids := slices.DeleteFunc(request.Among, func(id store.ID) bool {
		_, isNeeded := needed.found[id]
		return isNeeded
	})
	return Unused{ids, len(needed.found)}, nil
}
