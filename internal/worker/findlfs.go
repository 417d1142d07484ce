package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/store"
)

// LFSFile is a tracked pointer in a commit that is served whether or not its LFS files are here.
type LFSFile struct {
	Part
	// Pointer is the blob in the commit, and Content the one to serve, or zero.
	Pointer, Content store.ID
	// Flaw is the cause and the fix, if no download can bring the content.
	Flaw string
}

// LFSFiles are those of one commit.
type LFSFiles struct {
	ByPath map[string]LFSFile
	// Flaw says why the commit cannot be searched, with the fix.
	Flaw string
}

// LFSFound says what some commits need. Like Composed, it is final once nothing is Needed.
type LFSFound struct {
	Needed []Part
	// Searched has each commit that the packs hold.
	Searched map[store.ID]store.Searched
	// Pointers holds entries for the store's Ledger. Dropped and Plain are as in Composed.
	Pointers map[store.ID]store.ID
	Dropped  []string
	Plain    map[store.ID]bool
}

// Problem says why a file has no Content, with the fix.
func (f LFSFile) Problem(path string, failed map[Part]Failure) string {
	if f.Flaw != "" {
		return f.Flaw
	}
	cause, fix := lack{Part: f.Part, path: path}.explain(failed)
	return cause + ". " + cmp.Or(fix, "Run salt-run gitsnap.update. If the commit is no tip of a ref, first tag it, name it or pin it")
}

// FindLFS searches the request's commits, and writes nothing.
func (p *Process) FindLFS(ctx context.Context, request ComposeRequest) (LFSFound, error) {
	return call[LFSFound](ctx, p, "FindLFS", request)
}

// ListLFS is for a request with one commit.
func (p *Pool) ListLFS(ctx context.Context, request ComposeRequest) (LFSFiles, error) {
	return read[LFSFiles](ctx, p, "ListLFS", request)
}

// FindLFS is the worker's side of Process.FindLFS.
func (s *Service) FindLFS(request ComposeRequest, result *Result[LFSFound]) error {
	value, err := findLFS(request, &s.packs)
	return answer(s, result, value, err)
}

// ListLFS is the worker's side of Pool.ListLFS.
func (s *Service) ListLFS(request ComposeRequest, result *Result[LFSFiles]) error {
	value, err := listLFS(request, &s.packs)
	return answer(s, result, value, err)
}

func newLFSLister(request ComposeRequest, cache *packCache) (*composer, error) {
	request.Source.LFS = true
	c, err := newComposer(request, cache)
	c.listsLFS = true
	return c, err
}

func listLFS(request ComposeRequest, cache *packCache) (LFSFiles, error) {
	c, err := newLFSLister(request, cache)
	if err != nil {
		return LFSFiles{}, err
	}
	_, files, err := c.lfsFiles(request.Commits[0])
	if errors.Is(err, errMissing) {
		err = damaged(err)
	}
	return files, err
}

func findLFS(request ComposeRequest, cache *packCache) (LFSFound, error) {
	c, err := newLFSLister(request, cache)
	if err != nil {
		return LFSFound{}, err
	}
	named, err := c.objects.resolve(request.Prefixes)
	if err != nil {
		return LFSFound{}, err
	}
	found := LFSFound{Searched: map[store.ID]store.Searched{}, Pointers: map[store.ID]store.ID{}, Dropped: c.dropped(), Plain: c.foundPlain}
	needed := map[Part]bool{}
	for _, commit := range slices.AppendSeq(request.Commits, maps.Values(named)) {
		found.Searched[commit], err = c.search(commit, needed, found.Pointers)
		if errors.Is(err, errMissing) {
			delete(found.Searched, commit)
		} else if err != nil {
			return LFSFound{}, err
		}
	}
	found.Needed = slices.SortedFunc(maps.Keys(needed), func(a, b Part) int { return cmp.Compare(a.File.OID, b.File.OID) })
	return found, nil
}

// search adds to needed what a commit lacks and may have, and to pointers what it has.
func (c *composer) search(commit store.ID, needed map[Part]bool, pointers map[store.ID]store.ID) (store.Searched, error) {
	tip, files, err := c.lfsFiles(commit)
	if err != nil {
		return store.Searched{}, err
	}
	searched := store.Searched{Problem: files.Flaw}
	var lacks []lack
	for _, path := range slices.Sorted(maps.Keys(files.ByPath)) {
		file := files.ByPath[path]
		if !file.Content.IsZero() {
			pointers[file.Pointer] = file.Content
			continue
		}
		if searched.Problem == "" {
			searched.Problem = file.Problem(path, c.Failed)
		}
		if file.Flaw == "" {
			lacks, searched.Lacking = append(lacks, lack{Part: file.Part}), true
		}
	}
	refusal, err := c.distrust(tip, lacks)
	if refusal != "" || err != nil {
		return store.Searched{Lacking: true}, err // its entry reports the signature
	}
	for _, lack := range lacks {
		if _, hasFailed := c.Failed[lack.Part]; !hasFailed {
			needed[lack.Part] = true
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
	if tip.Flaw != "" {
		return tip, LFSFiles{Flaw: fmt.Sprintf("its LFS files cannot be found: %s. Push a commit without that", tip.Flaw)}, nil
	}
	files, room := LFSFiles{ByPath: map[string]LFSFile{}}, c.Source.Limits.PackSize
	for _, found := range whole.lacks {
		if !found.IsLFS {
			return tip, LFSFiles{}, fmt.Errorf("%w %s", errMissing, found.Commit.Short())
		}
		file, size := LFSFile{Part: found.Part, Pointer: found.pointer, Flaw: found.flaw}, config.Size(found.File.Size)
		if file.Flaw == "" && size > room {
			file.Flaw = fmt.Sprintf("with %.200q, its LFS files take more than %v. Push fewer, or raise gitsnap_max_pack_size",
				found.path, c.Source.Limits.PackSize)
		}
		if file.Flaw == "" {
			file.Content, room = c.contentOf(found.File), room-size
		}
		files.ByPath[found.path] = file
	}
	return tip, files, nil
}
