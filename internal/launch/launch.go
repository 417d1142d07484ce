// Package launch finds the daemon that a Salt process should use, and starts
// or replaces it when that is needed. Shims run it before they connect, so the
// rules are always those of the installed binary.
package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/process"
	"gitsnap/internal/store"
)

const (
	// A healthy daemon answers a hello without waiting for anything.
	helloTimeout = 5 * time.Second
	exitTimeout  = 3 * time.Second
	startTimeout = 10 * time.Second
	lockTimeout  = 20 * time.Second
)

// ErrKilled is for a daemon that a signal ended as it started. Another try may well succeed.
var ErrKilled = errors.New("it was killed as it started")

// Options holds the Salt options that locate a daemon.
type Options struct {
	CacheDir, SockDir string
	// PKIDir is empty if it is not known, and ConfFile unless it is a master's.
	PKIDir, ConfFile string
	// ClusterMember is the master's id if it is in a cluster.
	ClusterMember string
	// MasterPID is the process that Salt's pidfile names. It counts only if the caller descends from it, or is known to be OfMaster.
	MasterPID int
	OfMaster  bool
	Version   string
}

// Result says where the daemon listens.
type Result struct {
	Socket string `json:"socket"`
	// MasterPID is set if the caller belongs to a running salt-master.
	MasterPID int `json:"master_pid"`
	// Warning tells what became of the previous daemon, if that is worth a log line.
	Warning string `json:"warning"`
}

// Identify describes the running binary.
func Identify(version string, masterPID int) bridge.Identity {
	identity := bridge.Identity{Version: version, PID: os.Getpid(), MasterPID: masterPID}
	identity.Executable, _ = os.Executable()
	if info, err := os.Stat("/proc/self/exe"); err == nil {
		identity.Build = fmt.Sprintf("%s %d %d", version, info.Size(), info.ModTime().UnixNano())
	}
	return identity
}

// Ensure returns once the right daemon answers.
func Ensure(options Options) (Result, error) {
	var result Result
	_, isRunning := process.Find(options.MasterPID)
	if isRunning && (options.OfMaster || process.Descends(os.Getpid(), options.MasterPID)) {
		result.MasterPID = options.MasterPID
	}
	if result.MasterPID == 0 {
		result.Socket = awaitMaster(options)
		if result.Socket != "" {
			return result, nil
		}
	}
	if err := store.CheckFormat(options.cacheDir()); err != nil {
		return result, err
	}
	if err := errors.Join(makePrivateDir(filepath.Dir(options.cacheDir())), makePrivateDir(options.cacheDir())); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		return result, fmt.Errorf("%s. Check that cachedir belongs to the master's user", first)
	}
	self, lockPath := Identify(options.Version, result.MasterPID), filepath.Join(options.cacheDir(), "launch.lock")
	self.PinsDir = options.pinsDir()
	lock, err := store.Lock(lockPath, 0)
	if err != nil {
		// The holder may be a master on another machine, which tries in vain again and again.
		socket := options.sockets()[0]
		if running, err := greet(socket, os.Geteuid()); err == nil && !shouldReplace(running, self) {
			result.Socket = socket
			return result, nil
		}
		if lock, err = store.Lock(lockPath, lockTimeout); err != nil {
			return result, err
		}
	}
	defer lock.Close()

	for _, socket := range options.sockets() {
		running, err := greet(socket, os.Geteuid())
		switch {
		case err == nil && !shouldReplace(running, self):
			result.Socket = socket
			return result, nil
		case err == nil:
			end(running.PID, syscall.SIGTERM)
		case errors.Is(err, os.ErrDeadlineExceeded):
			end(running.PID, syscall.SIGKILL)
			result.Warning = "the daemon did not answer and was replaced"
		case errors.Is(err, syscall.ECONNREFUSED):
			_ = os.Remove(socket)
			result.Warning = "the daemon had died and was restarted"
			if lastWords := firstLine(options.stderrPath()); lastWords != "" {
				_ = os.Rename(options.stderrPath(), options.stderrPath()+".old")
				result.Warning += fmt.Sprintf(": %s (more in %s.old)", lastWords, options.stderrPath())
			}
		}
	}
	if wasEvicted, err := evict(options); err != nil {
		return result, err
	} else if wasEvicted {
		result.Warning = "the daemon did not exit and was replaced"
	}
	result.Socket, err = spawn(options, self)
	return result, err
}

// evict kills a daemon that cannot be reached or was told to end, and yet keeps its lock. It reports whether there was one.
func evict(options Options) (bool, error) {
	path := store.DaemonLock(options.cacheDir())
	isFree := func() bool {
		lock, err := store.Lock(path, exitTimeout)
		if err == nil {
			_ = lock.Close()
		}
		return !errors.Is(err, store.ErrLockHeld) // the daemon reports any other fault
	}
	if isFree() {
		return false, nil
	}
	holders := process.Holders(path, "daemon")
	for _, pid := range holders {
		end(pid, syscall.SIGKILL)
	}
	if len(holders) == 0 && !isFree() {
		return false, fmt.Errorf("a master on another machine or in another container is using %s. "+
			"Give each master that shares a cachedir a sock_dir of its own", options.cacheDir())
	}
	return len(holders) > 0, nil
}

// greet trusts only one user's process. It returns the peer's PID even if it does not answer.
func greet(socket string, uid int) (bridge.Identity, error) {
	client, err := bridge.Dial(socket)
	if err != nil {
		return bridge.Identity{}, err
	}
	defer client.Close()
	peer, err := client.Peer()
	if err = errors.Join(err, client.SetDeadline(time.Now().Add(helloTimeout))); err != nil {
		return bridge.Identity{}, err
	}
	if peer.UID != uid {
		return bridge.Identity{}, fmt.Errorf("%s is served by uid %d", socket, peer.UID)
	}
	if found, _ := process.Find(peer.PID); found.Stopped {
		return bridge.Identity{PID: peer.PID}, os.ErrDeadlineExceeded
	}
	identity, err := client.Hello()
	identity.PID = peer.PID
	return identity, err
}

// shouldReplace lets a master take over from a daemon that has a shell's agent,
// proxy and cgroup, and an upgrade from its old version. A command from some
// other install leaves a master's daemon alone.
func shouldReplace(running, self bridge.Identity) bool {
	if self.MasterPID != 0 && running.MasterPID != self.MasterPID {
		return true
	}
	if running.MasterPID == 0 && self.PinsDir != "" && running.PinsDir != self.PinsDir {
		return true
	}
	return running.Build != self.Build && (running.MasterPID == 0 || running.Executable == self.Executable)
}

func end(pid int, signal syscall.Signal) {
	if pid > 0 { // it is 0 for a peer in another PID namespace
		_ = syscall.Kill(pid, signal)
	}
}

// spawn starts a daemon in a session of its own. This process then exits, so
// the daemon is no child of Salt's and holds none of its descriptors.
func spawn(options Options, self bridge.Identity) (socket string, err error) {
	socket = options.sockets()[0]
	if makePrivateDir(filepath.Dir(socket)) != nil {
		socket = options.sockets()[1]
	}
	stderr, err := os.OpenFile(options.stderrPath(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer stderr.Close()
	cmd := exec.Command(self.Executable, "daemon",
		"--cache", options.cacheDir(), "--socket", socket, "--pins", self.PinsDir,
		"--conf-file", options.ConfFile, "--master-pid", strconv.Itoa(self.MasterPID))
	cmd.Env, cmd.Stderr = daemonEnvironment(), stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if running, err := greet(socket, os.Geteuid()); err == nil && running.PID == cmd.Process.Pid {
			return socket, nil
		}
		select {
		case <-exited:
			if !cmd.ProcessState.Exited() {
				return "", ErrKilled
			}
			return "", errors.New(cmp.Or(firstLine(options.stderrPath()), "it ended at once with "+cmd.ProcessState.String()))
		case <-time.After(2 * time.Millisecond):
		}
	}
	_ = cmd.Process.Kill()
	return "", fmt.Errorf("it did not answer within %v", startTimeout)
}

func firstLine(path string) string {
	content, _ := os.ReadFile(path)
	line, _, _ := strings.Cut(string(content), "\n")
	return line
}
