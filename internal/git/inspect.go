package git

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Inspector proves that commits are complete, and measures them.
type Inspector struct {
	objects Objects
	Survey  *snapshot.Survey
}

// NewInspector returns one that does not read the trees that are known.
func NewInspector(objects Objects, limits config.Limits, known snapshot.Extents) *Inspector {
	in := &Inspector{objects: objects}
	in.Survey = snapshot.NewSurvey(in, limits, known)
	in.Survey.MentionsLFS = in.mentionsLFS
	return in
}

// Add has it read one more staged pack.
func (in *Inspector) Add(staged string) (err error) {
	in.objects, err = in.objects.With(staged)
	return err
}

func (in *Inspector) mentionsLFS(attributes store.ID) (bool, error) {
	content, isSmall, err := in.objects.ReadSmall(attributes, snapshot.MaxSettingsSize)
	if fault.Is(err, fault.BadCommit) {
		return true, nil // that is for the search to report
	}
	return !isSmall || snapshot.MentionsLFS(content), err
}

// Tip peels id to a commit and inspects that.
func (in *Inspector) Tip(id store.ID) (store.Tip, error) {
	tip := store.Tip{Object: id}
	kind, err := in.objects.kind(id)
	for err == nil && kind == plumbing.TagObject {
		var tag object.Tag
		err = in.objects.decode(id, kind, &tag)
		if fault.Is(err, fault.BadCommit) {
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
	err = in.objects.decode(id, kind, &commit)
	if err == nil {
		tip.Tree = store.ID(commit.TreeHash)
		tip.Entries, err = in.Survey.Count(tip.Tree)
	}
	if fault.Is(err, fault.BadCommit) {
		return tip.Refused(fault.Of(err)), nil
	}
	return tip, err
}

// Tree also proves that the directory's files are there.
func (in *Inspector) Tree(id store.ID) (snapshot.Tree, error) {
	content, err := in.objects.read(id, plumbing.TreeObject)
	if err != nil {
		return nil, err
	}
	tree, err := snapshot.ParseTree(content)
	if err != nil {
		return nil, fault.Bad("%v", err)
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

var errLongLink = fault.Bad("a symlink is too long to be a path")

// LinkTarget implements snapshot.Reader.
func (in *Inspector) LinkTarget(id store.ID) (string, error) {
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
