package transport

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"gitsnap/internal/fault"
)

// stream is a session on which the server answers while it reads.
type stream struct {
	to   io.WriteCloser
	from io.Reader
}

func (s stream) ask(request string) (io.Reader, error) { //nolint:unparam // it is part of session
	// Writing first could fill both directions.
	go func() { _, _ = io.WriteString(s.to, request) }() // a failed write shows as a failed read
	return s.from, nil
}

// end says that no request follows, so that the server logs no error.
func (s stream) end() {
	_, _ = io.WriteString(s.to, flush)
	_ = s.to.Close()
}

// errorOutput keeps what matters of a child's error output.
type errorOutput interface {
	io.Writer
	String() string
}

// pipeSession speaks to a git-upload-pack on a child's standard streams.
type pipeSession struct {
	stream
	cmd    *exec.Cmd
	stderr errorOutput
	// diagnose explains a failure from the child's error output.
	diagnose func(stderr string) error
	// leavesTraces is set for ssh, of which copies of keys and maybe children remain.
	leavesTraces bool

	stdout io.Closer
	exited chan struct{}
}

func (s *pipeSession) open(wish string) (io.Reader, error) {
	// Not StdoutPipe, which Wait would close before all is read.
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStdout.Close()
	s.from, s.stdout = bufio.NewReaderSize(stdout, 64<<10), stdout
	cmd := s.cmd
	cmd.Env = append(cmd.Environ(), "GIT_PROTOCOL="+wish)
	cmd.Stdout, cmd.Stderr = childStdout, s.stderr
	// A jump host's ssh may outlive the child and keep its stderr open.
	cmd.WaitDelay = 100 * time.Millisecond
	// SIGKILL would not let git end its pack-objects.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if s.to, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}

	started := make(chan error)
	s.exited = make(chan struct{})
	go func() {
		runtime.LockOSThread() // for Pdeathsig, which fires when the starting thread ends
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // the streams tell what went wrong
		close(s.exited)
	}()
	if err := <-started; err != nil {
		return nil, fault.New(fault.Transient, "cannot run a program ("+err.Error()+")", "Check PATH and GIT_SSH in the master's environment.")
	}
	return s.from, nil
}

func (s *pipeSession) hangUp() bool {
	defer s.stdout.Close()
	go s.end()
	return s.exitsWithin(time.Second) && !s.leavesTraces
}

// explain prefers what a child that has exited says to the read error that followed.
func (s *pipeSession) explain(err error) error {
	if s.exitsWithin(3*time.Second) && s.stderr.String() != "" {
		return s.diagnose(s.stderr.String())
	}
	return err
}

func (s *pipeSession) exitsWithin(timeout time.Duration) bool {
	select {
	case <-s.exited:
		return true
	case <-time.After(timeout):
		return false
	}
}
