package transport

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"gitsnap/internal/bounded"
	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// What logins and errors need to know of the LFS API.
const (
	LFSServerPath = "/info/lfs"      // follows a repository's URL
	LFSBatchPath  = "/objects/batch" // follows a server's URL
	LFSMediaType  = "application/vnd.git-lfs+json"
)

var (
	// Some servers split the command themselves, and know no quotes.
	plainPath       = regexp.MustCompile(`^[\w@/.~+-]+$`)
	commandNotFound = regexp.MustCompile(`git-lfs-authenticate:.*not found`)
)

// AuthenticateLFS decodes what git-lfs-authenticate prints into link, which it leaves alone if the server lacks the command.
func (r *Router) AuthenticateLFS(route config.Source, link any) error {
	path := route.Address.Path
	if !plainPath.MatchString(path) {
		path = config.QuoteShell(path)
	}
	settings, err := r.git.settingsFor(route)
	if err != nil {
		return err
	}
	cmd, err := newSSHCall(route, settings, "git-lfs-authenticate "+path+" download")
	if err != nil {
		return err
	}
	var stdout bounded.Output
	stderr := &cmd.said
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, stderr, 100*time.Millisecond
	if err := cmd.Start(); err != nil {
		return fault.New(fault.Transient, fmt.Sprintf("cannot run ssh (%v)", err), "Check GIT_SSH in the master's environment.")
	}
	exit, hasFailed := errors.AsType[*exec.ExitError](cmd.Wait())
	switch {
	case hasFailed && (exit.ExitCode() == 127 || commandNotFound.MatchString(stderr.String())):
		return nil
	case hasFailed:
		return cmd.diagnose(cmp.Or(stderr.String(), fmt.Sprintf("git-lfs-authenticate ended with %v", exit)))
	case json.Unmarshal([]byte(stdout.String()), link) != nil:
		return fault.New(fault.Transient, "git-lfs-authenticate did not answer in JSON", "Check that no shell greeting is in the way.")
	}
	return nil
}
