package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/store"
)

// LFSFile is a tracked pointer in a commit that is served whether or not its LFS files are here.
type LFSFile struct {
	Dependency
	// Pointer is the blob in the commit, and Content the one to serve, or zero.
	Pointer, Content store.ID
	// Fault is the cause and the fix, if no fetch can bring the content.
	Fault string
}

// LFSFiles are those of one commit.
type LFSFiles struct {
	ByPath map[string]LFSFile
	// Fault says why the commit cannot be searched, with the fix.
	Fault string
}

// LFSFound is the result of FindLFS.
type LFSFound struct {
	Search
	// Searched has each commit that the packs hold.
	Searched map[store.ID]store.Searched
	// Pointers holds entries for the store's Dependencies.
	Pointers map[store.ID]store.ID
}

// Explain says why a file has no Content, with the fix.
func (f LFSFile) Explain(path string, failed map[Dependency]fault.Error) string {
	if f.Fault != "" {
		return f.Fault
	}
	cause, fix := missing{Dependency: f.Dependency, path: path}.explain(failed)
	return cause + ". " + cmp.Or(fix, "Run salt-run gitsnap.update. If the commit is no tip of a ref, first tag it, name it or pin it")
}

func newLFSLister(objects git.Objects, request Request) *composer {
	request.Source.LFS = true
	c := newComposer(objects, request)
	c.listsLFS = true
	return c
}

// ListLFS is for a request with one commit.
func ListLFS(objects git.Objects, request Request) (LFSFiles, error) {
	if objects.Damage != nil {
		return LFSFiles{}, objects.Damage
	}
	_, files, err := newLFSLister(objects, request).lfsFiles(request.Commits[0])
	return files, git.AsDamage(err)
}

// FindLFS says how the request's commits stand with their LFS files. It writes nothing.
func FindLFS(objects git.Objects, request Request) (LFSFound, error) {
	named, err := objects.Resolve(request.Prefixes)
	if err := cmp.Or(objects.Damage, err); err != nil {
		return LFSFound{}, err
	}
	c := newLFSLister(objects, request)
	found := LFSFound{Search{Dropped: c.dropped(), Plain: c.foundPlain}, map[store.ID]store.Searched{}, map[store.ID]store.ID{}}
	needed := map[Dependency]bool{}
	for _, commit := range slices.AppendSeq(request.Commits, maps.Values(named)) {
		found.Searched[commit], err = c.search(commit, needed, found.Pointers)
		if errors.Is(err, git.ErrMissing) {
			delete(found.Searched, commit)
		} else if err != nil {
			return LFSFound{}, err
		}
	}
	found.Needed = slices.SortedFunc(maps.Keys(needed), func(a, b Dependency) int { return cmp.Compare(a.File.OID, b.File.OID) })
	return found, nil
}

// search adds to needed what a commit lacks and may have, and to pointers what it has.
func (c *composer) search(commit store.ID, needed map[Dependency]bool, pointers map[store.ID]store.ID) (store.Searched, error) {
	tip, files, err := c.lfsFiles(commit)
	if err != nil {
		return store.Searched{}, err
	}
	searched := store.Searched{Fault: files.Fault}
	var lacks []missing
	for _, path := range slices.Sorted(maps.Keys(files.ByPath)) {
		file := files.ByPath[path]
		if !file.Content.IsZero() {
			pointers[file.Pointer] = file.Content
			continue
		}
		if searched.Fault == "" {
			searched.Fault = file.Explain(path, c.Failed)
		}
		if file.Fault == "" {
			lacks, searched.Lacking = append(lacks, missing{Dependency: file.Dependency}), true
		}
	}
	refusal, err := c.checkSigned(tip, lacks)
	if refusal != "" || err != nil {
		return store.Searched{Lacking: true}, err // its entry reports the signature
	}
	for _, m := range lacks {
		if _, hasFailed := c.Failed[m.Dependency]; !hasFailed {
			needed[m.Dependency] = true
		}
	}
	return searched, nil
}

// lfsFiles holds the files to the limit on their sum in the order of the commit.
func (c *composer) lfsFiles(commit store.ID) (store.Tip, LFSFiles, error) {
	tip, whole, err := c.assembleTip(commit)
	if err != nil {
		return tip, LFSFiles{}, err
	}
	if tip.Fault != "" {
		return tip, LFSFiles{Fault: fmt.Sprintf("its LFS files cannot be found: %s. Push a commit without that", tip.Fault)}, nil
	}
	files, room := LFSFiles{ByPath: map[string]LFSFile{}}, c.Source.Limits.PackSize
	for _, found := range whole.lacks {
		if !found.IsLFS {
			return tip, LFSFiles{}, fmt.Errorf("%w %s", git.ErrMissing, found.Commit.Short())
		}
		file, size := LFSFile{Dependency: found.Dependency, Pointer: found.pointer, Fault: found.unusable}, config.Size(found.File.Size)
		if file.Fault == "" && size > room {
			file.Fault = fmt.Sprintf("with %.200q, its LFS files take more than %v. Push fewer, or raise gitsnap_max_pack_size",
				found.path, c.Source.Limits.PackSize)
		}
		if file.Fault == "" {
			file.Content, room = c.contentOf(found.File), room-size
		}
		files.ByPath[found.path] = file
	}
	return tip, files, nil
}
