package transport

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	gogit "github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"gitsnap/internal/fault"
)

// FixPath is the fix for a local repository that cannot be read.
const FixPath = "Check that the path is a git repository that the master's user may read."

// connectLocal prefers git's upload-pack, which is ten times faster than go-git's server.
func connectLocal(path string) (session, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return connectInProcess(path)
	}
	// The config names this repository, so another owner is no reason to refuse
	// it. Without lazy fetches, upload-pack runs nothing that the owner chose.
	cmd := exec.Command("git", "-c", "safe.directory=*", "upload-pack", "--", path)
	cmd.Env = append(os.Environ(), "GIT_NO_LAZY_FETCH=1")
	return startPipe(cmd, func(stderr string) error { return fault.New(fault.Transient, stderr, FixPath) })
}

// GitDirs lists where git looks for the repository at a path.
func GitDirs(path string) []string { return []string{filepath.Join(path, ".git"), path, path + ".git"} }

func connectInProcess(path string) (session, error) {
	for _, gitDir := range GitDirs(path) {
		_, err := os.Stat(filepath.Join(gitDir, "objects"))
		if errors.Is(err, fs.ErrPermission) {
			return nil, fault.New(fault.Transient, err.Error(), FixPath)
		}
		if err != nil {
			continue
		}
		storage := filesystem.NewStorage(osfs.New(gitDir), cache.NewObjectLRUDefault())
		if settings, err := storage.Config(); err == nil {
			if extensions := settings.Raw.Section("extensions"); extensions.Option("objectformat") == "sha256" {
				return nil, errSHA256
			} else if extensions.Option("refstorage") == "reftable" {
				return nil, fault.New(fault.Transient, "the repository keeps its refs in a reftable, which only git can read", "Install git.")
			}
		}
		endpoint := &gogit.Endpoint{Protocol: "file", Path: gitDir}
		inner, err := server.NewServer(server.MapLoader{endpoint.String(): storage}).NewUploadPackSession(endpoint, nil)
		return inProcessSession{inner, storage}, err
	}
	return nil, fault.New(fault.Transient, "repository not found", FixPath)
}

type inProcessSession struct {
	session
	storage *filesystem.Storage
}

// UploadPack drops the haves that the repository has lost to a force-push, which go-git's server rejects.
func (s inProcessSession) UploadPack(ctx context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	request.Haves = slices.DeleteFunc(request.Haves, func(have plumbing.Hash) bool {
		return s.storage.HasEncodedObject(have) != nil
	})
	return s.session.UploadPack(ctx, request)
}
