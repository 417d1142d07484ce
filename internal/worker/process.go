package worker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/rpc"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"gitsnap/internal/bounded"
	"gitsnap/internal/fault"
	"gitsnap/internal/process"
)

const (
	// startTimeout leaves a request the time for a second start.
	startTimeout  = 15 * time.Second
	watchInterval = 500 * time.Millisecond
)

// Process is the daemon's handle on one worker. It takes one call at a time.
type Process struct {
	cmd     *exec.Cmd
	plugin  *plugin.Client
	rpc     *rpc.Client
	stderr  *bounded.Output
	log     *slog.Logger
	started time.Time

	killing sync.Once
	killed  chan struct{}
}

// start runs a worker. go-plugin's socket lives in socketDir until it is connected.
func start(socketDir string, log *slog.Logger) (*Process, error) {
	// Not os.Executable: after an upgrade that path holds another version.
	cmd := exec.Command("/proc/self/exe", Verb)
	cmd.Args[0] = "gitsnap"
	cmd.Env, _ = splitEnvironment()
	cmd.Env = append(cmd.Env, plugin.EnvUnixSocketDir+"="+socketDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p := &Process{cmd: cmd, stderr: &bounded.Output{}, log: log, started: time.Now(), killed: make(chan struct{})}
	p.plugin = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{pluginName: gitPlugin{}},
		Cmd:             cmd,
		SkipHostEnv:     true,
		StartTimeout:    startTimeout,
		Stderr:          p.stderr,
		Logger:          hclog.NewNullLogger(),
	})

	connected := make(chan error)
	go func() {
		// Pdeathsig fires when the starting thread ends, so that thread waits here.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		connected <- p.connect()
		<-p.killed
	}()
	if err := <-connected; err != nil {
		return nil, p.crashed(err)
	}
	return p, nil
}

func (p *Process) connect() error {
	address, err := p.plugin.Start()
	if err != nil {
		return err
	}
	defer os.Remove(address.String())
	defer p.killIfStopped()()
	protocol, err := p.plugin.Client()
	if err != nil {
		return err
	}
	dispensed, err := protocol.Dispense(pluginName)
	p.rpc, _ = dispensed.(*rpc.Client)
	return err
}

// killIfStopped turns a SIGSTOP into a crash, from which every caller recovers. It watches until done is called.
func (p *Process) killIfStopped() (done func()) {
	finished := make(chan struct{})
	watch := time.AfterFunc(watchInterval, func() {
		for wasStopped := false; ; {
			worker, _ := process.Find(p.cmd.Process.Pid)
			if wasStopped && worker.Stopped {
				_, _ = p.stderr.Write([]byte("it was stopped by a signal\n"))
				_ = syscall.Kill(-worker.PID, syscall.SIGKILL)
			}
			wasStopped = worker.Stopped
			select {
			case <-finished:
				return
			case <-time.After(watchInterval):
			}
		}
	})
	return func() {
		watch.Stop()
		close(finished)
	}
}

// kill ends the worker and whatever it started, such as ssh.
func (p *Process) kill() {
	p.killing.Do(func() {
		// go-plugin's own Kill asks politely first, and blocks on a stopped child.
		if p.cmd.Process != nil && !p.plugin.Exited() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		}
		p.plugin.Kill()
		close(p.killed)
	})
}

var errCrashed = errors.New("the git worker died")

// crashed ends the worker and prefers its last words to err. Only the first
// line counts: the rest is a stack trace, or go-plugin's guesses about the binary.
func (p *Process) crashed(err error) error {
	p.kill()
	if short := fault.Shortage(err); short != nil {
		return short
	}
	cause, _, _ := strings.Cut(cmp.Or(p.stderr.String(), err.Error()), "\n")
	if strings.HasPrefix(cause, "Unrecognized remote plugin message") {
		cause = "it ended as it started"
	}
	return fmt.Errorf("%w: %s", errCrashed, cause)
}
