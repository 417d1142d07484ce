package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"gitsnap/internal/config"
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
	stderr  *firstBytes
	mended  func(what string)
	started time.Time

	kill   sync.Once
	killed chan struct{}
}

// Start runs a worker. go-plugin's socket lives in socketDir until it is connected.
// mended is told of the damage that the worker repairs on its way.
func Start(socketDir string, mended func(what string)) (*Process, error) {
	// Not os.Executable: after an upgrade that path holds another version.
	cmd := exec.Command("/proc/self/exe", Verb)
	cmd.Args[0] = "gitsnap"
	cmd.Env = append(os.Environ(), plugin.EnvUnixSocketDir+"="+socketDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p := &Process{cmd: cmd, stderr: &firstBytes{}, mended: mended, started: time.Now(), killed: make(chan struct{})}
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
	start := time.AfterFunc(watchInterval, func() {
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
		start.Stop()
		close(finished)
	}
}

// RemoveStaleSockets clears away those of workers that were killed as they started.
func RemoveStaleSockets(socketDir string) {
	sockets, _ := filepath.Glob(filepath.Join(socketDir, "plugin[0-9]*"))
	for _, socket := range sockets {
		if info, err := os.Lstat(socket); err == nil && time.Since(info.ModTime()) > 2*startTimeout {
			_ = os.Remove(socket)
		}
	}
}

// Kill ends the worker and whatever it started, such as ssh.
func (p *Process) Kill() {
	p.kill.Do(func() {
		// go-plugin's own Kill asks politely first, and blocks on a stopped child.
		if p.cmd.Process != nil && !p.plugin.Exited() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		}
		p.plugin.Kill()
		close(p.killed)
	})
}

// List connects to the remote and reads its refs.
func (p *Process) List(ctx context.Context, source config.Source) (Advertisement, error) {
	return call[Advertisement](ctx, p, "List", source)
}

// Pack fetches from the remote of List. It can be called once.
func (p *Process) Pack(ctx context.Context, request PackRequest) (PackResult, error) {
	return call[PackResult](ctx, p, "Pack", request)
}

// hangUp ends what List began, and reports whether the worker can take another.
func (p *Process) hangUp(ctx context.Context) bool {
	isReusable, err := call[bool](ctx, p, "HangUp", true)
	return isReusable && err == nil
}

var errCrashed = errors.New("the git worker died")

// crashed ends the worker and prefers its last words to err. Only the first
// line counts: the rest is a stack trace, or go-plugin's guesses about the binary.
func (p *Process) crashed(err error) error {
	p.Kill()
	if failure := shortage(err); failure != nil {
		return failure
	}
	cause, _, _ := strings.Cut(cmp.Or(p.stderr.String(), err.Error()), "\n")
	if strings.HasPrefix(cause, "Unrecognized remote plugin message") {
		cause = "it ended as it started"
	}
	return fmt.Errorf("%w: %s", errCrashed, cause)
}

// call kills the worker if ctx ends first, and then returns the context's cause.
func call[T any](ctx context.Context, p *Process, method string, args any) (T, error) {
	defer p.killIfStopped()()
	stop := context.AfterFunc(ctx, p.Kill)
	var result Result[T]
	err := p.rpc.Call("Plugin."+method, args, &result)
	for _, what := range result.Mended {
		p.mended(what)
	}
	switch {
	case !stop():
		return result.Value, context.Cause(ctx)
	case err != nil:
		return result.Value, p.crashed(err)
	case result.Failure != nil:
		return result.Value, result.Failure
	}
	return result.Value, nil
}

// firstBytes keeps the start of a child's error output.
type firstBytes struct {
	mu   sync.Mutex
	data []byte
}

func (b *firstBytes) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p[:min(len(p), 8192-len(b.data))]...)
	return len(p), nil
}

func (b *firstBytes) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.TrimSpace(string(b.data))
}
