package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	gogit "github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/bounded"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
)

// pipeSession speaks to a git-upload-pack on a child's standard streams, or on a socket.
type pipeSession struct {
	stdin  io.WriteCloser
	stdout io.Reader
	// source is what stdout reads.
	source   io.Closer
	hasAsked bool
	stderr   bounded.Output
	exited   chan struct{}
	// diagnose explains a failure from the child's error output.
	diagnose func(stderr string) error
}

func startPipe(cmd *exec.Cmd, diagnose func(stderr string) error) (session, error) {
	s := &pipeSession{diagnose: diagnose, exited: make(chan struct{})}
	// Not StdoutPipe, which Wait would close before all is read.
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childStdout.Close()
	s.stdout, s.source = bufio.NewReaderSize(stdout, 64<<10), stdout
	cmd.Stdout, cmd.Stderr = childStdout, &s.stderr
	// A jump host's ssh may outlive the child and keep its stderr open.
	cmd.WaitDelay = 100 * time.Millisecond
	// SIGKILL would not let git end its pack-objects.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if s.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}

	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for Pdeathsig, which fires when the starting thread ends
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // the streams tell what went wrong
		close(s.exited)
	}()
	return s, <-started
}

// connectGit speaks git://. go-git's own client would not let the listing be bounded.
func connectGit(address giturl.Address) (session, error) {
	conn, err := net.Dial("tcp", net.JoinHostPort(address.Host, cmp.Or(address.Port, "9418")))
	if err != nil {
		return nil, err
	}
	s := &pipeSession{stdin: keptOpen{conn}, stdout: bufio.NewReaderSize(conn, 64<<10), source: conn, exited: make(chan struct{})}
	close(s.exited)
	request := packp.GitProtoRequest{RequestCommand: gogit.UploadPackServiceName, Pathname: address.Path, Host: address.Host}
	if address.Port != "" {
		request.Host = net.JoinHostPort(address.Host, address.Port)
	}
	return s, request.Encode(conn)
}

// keptOpen leaves a socket for the answer.
type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

func (s *pipeSession) AdvertisedReferences() (*packp.AdvRefs, error) {
	advertised := packp.NewAdvRefs()
	err := advertised.Decode(s.stdout)
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, s.explain(err)
	}
	return advertised, err
}

func (s *pipeSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	var message bytes.Buffer
	err := errors.Join(
		request.UploadRequest.Encode(&message),
		request.UploadHaves.Encode(&message, false),
		pktline.NewEncoder(&message).EncodeString("done\n"),
	)
	if err != nil {
		return nil, err
	}
	s.hasAsked = true
	// The server answers while it reads, so writing first could fill both pipes.
	go func() {
		_, _ = message.WriteTo(s.stdin) // a failed write shows as a failed read
		_ = s.stdin.Close()
	}()
	response := packp.NewUploadPackResponse(request)
	if err := response.Decode(io.NopCloser(s.stdout)); err != nil {
		return nil, s.explain(err)
	}
	return response, nil
}

// hangUp ends the conversation as git does, so that the server logs no error. It reports whether the child has exited.
func (s *pipeSession) hangUp() bool {
	defer s.source.Close()
	if !s.hasAsked {
		_, _ = s.stdin.Write(pktline.FlushPkt)
		_ = s.stdin.Close()
	}
	return s.exitsWithin(time.Second)
}

// explain prefers what a child that has exited says to the read error that followed.
func (s *pipeSession) explain(err error) error {
	if !fault.Is(err, fault.TooLarge) && s.exitsWithin(3*time.Second) && s.stderr.String() != "" {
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
