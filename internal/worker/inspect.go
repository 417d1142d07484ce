package worker

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

// inspector proves that commits are complete, and measures them.
type inspector struct {
	objects objectSet
	survey  *snapshot.Survey
}

func newInspector(objects objectSet, limits config.Limits, known snapshot.Extents) *inspector {
	in := &inspector{objects: objects}
	in.survey = snapshot.NewSurvey(in, limits, known)
	in.survey.MentionsLFS = in.mentionsLFS
	return in
}

func (in *inspector) mentionsLFS(attributes store.ID) (bool, error) {
	content, isSmall, err := in.objects.readSmall(attributes, snapshot.MaxSettingsSize)
	if isFlaw(err) {
		return true, nil // that is for the search to report
	}
	return !isSmall || snapshot.MentionsLFS(content), err
}

// tip peels id to a commit and inspects that.
func (in *inspector) tip(id store.ID) (store.Tip, error) {
	tip := store.Tip{Object: id}
	kind, err := in.objects.kind(id)
	for err == nil && kind == plumbing.TagObject {
		var tag object.Tag
		if err = in.objects.decode(id, kind, &tag); isFlaw(err) {
			return tip, nil
		} else if err == nil {
			id = store.ID(tag.Target)
			kind, err = in.objects.kind(id)
		}
	}
	if err != nil || kind != plumbing.CommitObject {
		return tip, err
	}

	tip.Commit = id
	var commit object.Commit
	if err = in.objects.decode(id, kind, &commit); err == nil {
		tip.Tree = store.ID(commit.TreeHash)
		tip.Entries, err = in.survey.Count(tip.Tree)
	}
	if flaw, isFlaw := errors.AsType[*snapshot.Flaw](err); isFlaw {
		tip.Flaw, tip.Option, err = flaw.Cause, flaw.Option, nil
	}
	return tip, err
}

// Tree also proves that the directory's files are there.
func (in *inspector) Tree(id store.ID) (snapshot.Tree, error) {
	content, err := in.objects.read(id, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}
	tree, err := snapshot.ParseTree(content)
	if err != nil {
		return nil, &snapshot.Flaw{Cause: err.Error()}
	}
	for _, entry := range tree {
		if entry.Mode == snapshot.ModeDir {
			continue
		}
		if _, err := in.objects.locate(entry.ID); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

var errLongLink = &snapshot.Flaw{Cause: "a symlink is too long to be a path"}

// LinkTarget implements snapshot.Reader.
func (in *inspector) LinkTarget(id store.ID) (string, error) {
	var target bytes.Buffer
	err := in.objects.copy(id, plumbing.BlobObject, func(_ pack.Kind, size int64) (io.Writer, error) {
		if size > snapshot.MaxLinkTarget {
			return nil, errLongLink
		}
		return &target, nil
	})
	if errors.Is(err, errLongLink) {
		return "", nil
	}
	return target.String(), err
}
