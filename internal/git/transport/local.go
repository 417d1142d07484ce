package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	gogit "github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/server"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"gitsnap/internal/bounded"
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
	return &pipeSession{cmd: cmd, stderr: &bounded.Output{}, diagnose: func(stderr string) error {
		if strings.Contains(stderr, "safe.directory") {
			return errOtherOwner
		}
		return fault.New(fault.Transient, stderr, FixPath)
	}}, nil
}

// errOtherOwner comes from a git before 2.38, which takes safe.directory only from its config files.
var errOtherOwner = fault.New(fault.Transient, "git refuses a repository of another user", FixPath)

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
		return &inProcessSession{inner, storage}, err
	}
	return nil, fault.New(fault.Transient, "repository not found", FixPath)
}

// inProcessSession is go-git's server, which speaks version 0.
type inProcessSession struct {
	server  gogit.UploadPackSession
	storage *filesystem.Storage
}

func (s *inProcessSession) open(string) (io.Reader, error) {
	advertised, err := s.server.AdvertisedReferences()
	if err != nil {
		return nil, err
	}
	var greeting bytes.Buffer
	return &greeting, advertised.Encode(&greeting)
}

func (s *inProcessSession) ask(text string) (io.Reader, error) {
	request, rest := packp.NewUploadPackRequest(), strings.NewReader(text+flush)
	err := errors.Join(request.Decode(rest), readLines(rest, func(line string) error {
		// The server rejects a have that the repository has lost to a force-push.
		if id, isHave := strings.CutPrefix(line, "have "); isHave && s.storage.HasEncodedObject(plumbing.NewHash(id)) == nil {
			request.Haves = append(request.Haves, plumbing.NewHash(id))
		}
		return nil
	}))
	if err != nil {
		return nil, err
	}
	pack, err := s.server.UploadPack(context.Background(), request)
	return io.MultiReader(strings.NewReader(packet("NAK")), pack), err
}

func (*inProcessSession) explain(err error) error { return err }

func (*inProcessSession) hangUp() bool { return false }
