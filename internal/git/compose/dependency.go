package compose

import (
	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/lfs"
	"gitsnap/internal/git/submodule"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/store"
)

// Origin is where dependencies come from.
type Origin struct {
	// URL is that of a repository. With IsLFS, its large files are meant, and Server is what its .lfsconfig names, if anything.
	URL    string
	IsLFS  bool
	Server string
}

// Dependency is what a commit refers to and does not hold: a submodule's commit, or the content of an LFS file.
type Dependency struct {
	Origin
	Commit store.ID
	File   lfs.Pointer
}

// MaxFilesAtOnce bounds the LFS files in a FetchRequest.
const MaxFilesAtOnce = lfs.MaxBatch

// FetchRequest asks for dependencies of one origin.
type FetchRequest struct {
	Source       config.Source
	Dependencies []Dependency
	// These are as in a submodule.Request.
	Haves    []store.ID
	Searched store.ID
	Staging  string
}

// Fetched is the result of a FetchRequest.
type Fetched struct {
	// Staged lists synced packs without their extension.
	Staged []string
	// Files holds entries for the store's Dependencies.
	Files  map[string]store.ID
	Failed map[Dependency]fault.Error
	// Searched is as in a submodule.Result.
	Searched store.ID
}

// Fetch leaves each dependency either staged or failed. Its error is about the master, and never a server.
// It may leave a call to a silent server running, so the worker can take no other request.
func Fetch(client *transport.Client, objects git.Objects, request FetchRequest) (Fetched, error) {
	router, err := client.Router(request.Source)
	if err != nil {
		return Fetched{}, err
	}
	origin, failed := request.Dependencies[0].Origin, map[Dependency]fault.Error{}
	var commits []store.ID
	var files []lfs.Pointer
	for _, dependency := range request.Dependencies {
		commits, files = append(commits, dependency.Commit), append(files, dependency.File)
	}
	if origin.IsLFS {
		result, err := lfs.Fetch(router, objects.Packs.Dir, lfs.Request{URL: origin.URL, Server: origin.Server, Files: files, Staging: request.Staging})
		for file, why := range result.Failed {
			failed[Dependency{Origin: origin, File: file}] = why
		}
		return Fetched{Staged: result.Staged, Files: result.Blobs, Failed: failed}, err
	}
	result, err := submodule.Fetch(router, objects, submodule.Request{
		URL: origin.URL, Commits: commits, Haves: request.Haves, Searched: request.Searched, Staging: request.Staging,
	})
	for commit, why := range result.Failed {
		failed[Dependency{Origin: origin, Commit: commit}] = why
	}
	return Fetched{Staged: result.Staged, Failed: failed, Searched: result.Searched}, err
}
