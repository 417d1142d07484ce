package launch

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"gitsnap/internal/process"
)

// revivalTimeout is how long a master may take to start its daemon again.
const revivalTimeout = 10 * time.Second

// awaitMaster is for a process that is not the master's. It returns the socket of a running master's daemon if that is not where the
// options say, since the file has been edited. If the daemon has died, it waits: one of its own would know only the file.
func awaitMaster(options Options) string {
	for deadline := time.Now().Add(revivalTimeout); ; time.Sleep(50 * time.Millisecond) {
		found := MastersOf(options.ConfFile)
		if !slices.ContainsFunc(found, func(f Found) bool { return slices.Contains(options.sockets(), f.Socket) }) {
			if i := slices.IndexFunc(found, func(f Found) bool { return isOfMaster(f.Socket) }); i >= 0 {
				return found[i].Socket
			}
		}
		if !hasRelay(options.SockDir) || slices.ContainsFunc(options.sockets(), isOfMaster) || time.Now().After(deadline) {
			return ""
		}
	}
}

func isOfMaster(socket string) bool {
	running, err := greet(socket, os.Geteuid())
	return err == nil && running.MasterPID != 0
}

// hasRelay reports whether a master with this sock_dir is running, whose relay holds a lock on that.
func hasRelay(sockDir string) bool {
	dir, err := os.Open(sockDir)
	if err != nil {
		return false
	}
	defer dir.Close()
	return errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// Found is a process that says it is a master's daemon. Any user can start one, so trust it only as its own user.
type Found struct {
	Socket string `json:"socket"`
	UID    int    `json:"uid"`
}

// MastersOf finds the daemons of the masters that were started with a config file.
func MastersOf(confFile string) (found []Found) {
	if confFile == "" {
		return nil
	}
	for _, daemon := range process.WithVerb("daemon") {
		flag := func(name string) string { return append(daemon.Args, "", "")[slices.Index(daemon.Args, name)+1] }
		if flag("--conf-file") == confFile && flag("--master-pid") != "0" {
			found = append(found, Found{flag("--socket"), daemon.UID})
		}
	}
	return found
}
