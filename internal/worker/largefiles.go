package worker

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
	"gitsnap/internal/giturl"
	"gitsnap/internal/worker/lfs"
	"gitsnap/internal/worker/pack"
)

const fixLFSPush = "Upload it with git lfs push --all origin."

// fileSource opens the content of LFS files.
type fileSource func(lfs.Pointer) (io.ReadCloser, error)

func (g *gatherer) files(origin Origin) error {
	url := cmp.Or(origin.Server, origin.URL)
	routes, isServer, err := g.fileRoutes(origin)
	if err != nil {
		g.failAll(err)
		return nil
	}
	path := filepath.Join(g.Staging, "files")
	writer, err := pack.Create(g.Packs.Dir, path)
	if err != nil {
		return err
	}
	defer writer.Close()
	err = g.byRoutes(url, routes, func(route config.Source, faults map[Part]error) error {
		open, err := g.connectLFS(route, isServer)
		if err != nil {
			return err
		}
		for _, part := range g.pending {
			err := g.download(writer, open, part)
			if faults[part] = err; err != nil && (isSystemError(err) || AsFailure(explain(err)).IsOfHost()) {
				return err
			}
		}
		return nil
	})
	if err != nil || len(g.result.Files) == 0 {
		return err
	}
	g.result.Staged = []string{path}
	return writer.Finish()
}

// fileRoutes leads to a repository, or with isServer to the LFS server itself.
func (g *gatherer) fileRoutes(origin Origin) (routes []config.Source, isServer bool, err error) {
	named, _ := g.router.Reached.At(origin.Server)
	switch {
	case named.Address.Transport == giturl.HTTP:
		// That is the URL of an API, which has no twin in another transport.
		if rewritten, err := g.router.Reached.At(g.git.rewrite(origin.Server)); err == nil && rewritten.Address.Transport == giturl.HTTP {
			named = rewritten
		}
		return []config.Source{named}, true, nil
	case origin.Server == "" && origin.URL == g.Source.URL:
		return []config.Source{g.router.Reached}, false, nil
	}
	routes, err = g.router.Routes(cmp.Or(origin.Server, origin.URL))
	return routes, false, err
}

func (g *gatherer) download(writer *pack.Writer, open fileSource, part Part) error {
	blob, err := writer.AddNew(plumbing.BlobObject, part.File.Size, func(w io.Writer) error {
		if part.File.Size == 0 { // git-lfs uploads nothing for it
			return part.File.Copy(w, http.NoBody)
		}
		content, err := open(part.File)
		if err != nil {
			return err
		}
		defer content.Close()
		return g.copyPatiently(w, content, part.File)
	})
	switch {
	case errors.Is(err, lfs.ErrNotThere):
		return &Failure{Transient, err.Error(), fixLFSPush}
	case errors.Is(err, lfs.ErrWrongContent):
		// Another try would be another whole download.
		return &Failure{TooLarge, err.Error(), "Check the LFS server's storage, and any proxy on the way."}
	case err == nil:
		g.result.Files[part.File.String()] = blob
		g.arrived(part)
	}
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (g *gatherer) copyPatiently(w io.Writer, content io.ReadCloser, pointer lfs.Pointer) error {
	var hasStalled atomic.Bool
	stall := time.AfterFunc(g.Patience, func() {
		hasStalled.Store(true)
		_ = content.Close()
	})
	defer stall.Stop()
	err := pointer.Copy(w, readerFunc(func(p []byte) (int, error) {
		stall.Reset(g.Patience)
		return content.Read(p)
	}))
	if err != nil && hasStalled.Load() {
		return g.silence()
	}
	return err
}

// localFiles reads where git lfs push puts the files of a repository on the same machine.
func localFiles(repository string) fileSource {
	return func(pointer lfs.Pointer) (io.ReadCloser, error) {
		for _, gitDir := range gitDirs(repository) {
			path := filepath.Join(gitDir, "lfs", "objects", pointer.OID[:2], pointer.OID[2:4], pointer.OID)
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				continue
			}
			file, err := os.Open(path)
			if err != nil {
				return nil, &Failure{Transient, err.Error(), fixPath}
			}
			return file, nil
		}
		return nil, lfs.ErrNotThere
	}
}
