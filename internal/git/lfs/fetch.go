package lfs

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/pack"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/giturl"
	"gitsnap/internal/store"
)

const fixLFSPush = "Upload it with git lfs push --all origin."

// fileSource opens the content of LFS files.
type fileSource func(Pointer) (io.ReadCloser, error)

// Request asks for the content of up to MaxBatch files of one repository.
type Request struct {
	// URL is the repository's, and Server is what its .lfsconfig names, if anything.
	URL, Server string
	Files       []Pointer
	// Staging is an empty directory for the new pack.
	Staging string
}

// Result says what became of a Request.
type Result struct {
	// Staged lists synced packs without their extension.
	Staged []string
	// Blobs holds the content of the files that have arrived, by Pointer.String.
	Blobs  map[string]store.ID
	Failed map[Pointer]fault.Error
}

type fetch struct {
	*transport.Wanted[Pointer]
	blobs map[string]store.ID
}

// Fetch leaves each file either staged or failed. Its error is about the master, and never a server.
func Fetch(router *transport.Router, dir store.Dir, request Request) (Result, error) {
	f := &fetch{transport.NewWanted(router, request.Files), map[string]store.ID{}}
	result := Result{Blobs: f.blobs, Failed: f.Failed}
	routes, isServer, err := f.routes(request)
	if err != nil {
		f.Forbid(err)
		return result, nil
	}
	path := filepath.Join(request.Staging, "files")
	writer, err := pack.Create(dir, path)
	if err != nil {
		return result, err
	}
	defer writer.Close()
	repository := request.URL
	if repository == f.Entry.URL {
		repository = f.Reached.URL
	}
	err = f.ByRoutes(cmp.Or(request.Server, request.URL), routes, func(route config.Source, faults map[Pointer]error) error {
		open, err := f.connect(repository, route, isServer)
		if err != nil {
			return err
		}
		for _, pointer := range f.Pending {
			err := f.add(writer, open, pointer)
			faults[pointer] = err
			if err != nil && (fault.IsOfMachine(err) || fault.Of(transport.Explain(err)).OfHost) {
				return err
			}
		}
		return nil
	})
	if err != nil || len(f.blobs) == 0 {
		return result, err
	}
	result.Staged = []string{path}
	return result, writer.Finish()
}

// routes leads to a repository, or with isServer to the LFS server itself.
func (f *fetch) routes(request Request) (routes []config.Source, isServer bool, err error) {
	named, _ := f.Reached.At(request.Server)
	switch {
	case named.Address.Transport == giturl.HTTP:
		// That is the URL of an API, which has no twin in another transport.
		if rewritten, err := f.Reached.At(f.Rewrite(request.Server)); err == nil && rewritten.Address.Transport == giturl.HTTP {
			named = rewritten
		}
		return []config.Source{named}, true, nil
	case request.Server == "" && request.URL == f.Entry.URL:
		return []config.Source{f.Reached}, false, nil
	}
	routes, err = f.Routes(cmp.Or(request.Server, request.URL))
	return routes, false, err
}

func (f *fetch) add(writer *pack.Writer, open fileSource, pointer Pointer) error {
	blob, err := writer.AddNew(plumbing.BlobObject, pointer.Size, func(w io.Writer) error {
		if pointer.Size == 0 { // git-lfs uploads nothing for it
			return pointer.Copy(w, http.NoBody)
		}
		content, err := open(pointer)
		if err != nil {
			return err
		}
		defer content.Close()
		return f.copyInTime(w, content, pointer)
	})
	switch {
	case errors.Is(err, ErrNotThere):
		return fault.New(fault.Transient, err.Error(), fixLFSPush)
	case errors.Is(err, ErrWrongContent):
		// Another try would be another whole transfer.
		return fault.New(fault.TooLarge, err.Error(), "Check the LFS server's storage, and any proxy on the way.")
	case err == nil:
		f.blobs[pointer.String()] = blob
		f.Arrived(pointer)
	}
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (f *fetch) copyInTime(w io.Writer, content io.ReadCloser, pointer Pointer) error {
	var hasStalled atomic.Bool
	stall := time.AfterFunc(f.Timeout, func() {
		hasStalled.Store(true)
		_ = content.Close()
	})
	defer stall.Stop()
	err := pointer.Copy(w, readerFunc(func(p []byte) (int, error) {
		stall.Reset(f.Timeout)
		return content.Read(p)
	}))
	if err != nil && hasStalled.Load() {
		return f.Silence()
	}
	return err
}

// localFiles reads where git lfs push puts the files of a repository on the same machine.
func localFiles(repository string) fileSource {
	return func(pointer Pointer) (io.ReadCloser, error) {
		for _, gitDir := range transport.GitDirs(repository) {
			path := filepath.Join(gitDir, "lfs", "objects", pointer.OID[:2], pointer.OID[2:4], pointer.OID)
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				continue
			}
			file, err := os.Open(path)
			if err != nil {
				return nil, fault.New(fault.Transient, err.Error(), transport.FixPath)
			}
			return file, nil
		}
		return nil, ErrNotThere
	}
}
