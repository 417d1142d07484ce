// Package gate runs the operator's validate command on a copy of a commit's files.
// It decides nothing about what is served.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unicode"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// maxOutput is how much is kept of each end of what a command prints.
const maxOutput = 2000

// Candidate is a commit to be validated.
type Candidate struct {
	// URL is the remote's, without credentials.
	URL     string
	Tip     store.Tip
	Objects *snapshot.Objects
	// BlobOf returns a file's content, or zero for one that is to be left out.
	BlobOf func(snapshot.Place) (store.ID, error)
	// Store takes the temporary directory.
	Store store.Dir
}

// Result is what the command made of a commit.
type Result struct {
	// Failure is empty if the commit has passed.
	Failure string
	// Output may quote pillar, so it is for the operator alone.
	Output string
}

// Run returns an error only if the command could not give its verdict.
func Run(ctx context.Context, guard config.Guard, candidate Candidate) (Result, error) {
	dir, err := candidate.Store.MakeTemp()
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)
	if err := candidate.writeOut(dir); err != nil {
		return Result{}, err
	}

	timed, cancel := context.WithTimeout(ctx, guard.ValidateTimeout)
	defer cancel()
	var output bothEnds
	cmd := exec.CommandContext(timed, "/bin/sh", "-c", guard.Validate)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	// The daemon's own environment has an ssh agent and the passwords of proxies.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LANG=C.UTF-8",
		"GITSNAP_DIR=" + dir, "GITSNAP_COMMIT=" + candidate.Tip.Commit.String(), "GITSNAP_REMOTE=" + candidate.URL,
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 200 * time.Millisecond // a child that it leaves behind keeps the output open

	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return Result{}, err
	}
	err = cmd.Wait()
	_ = cmd.Cancel() // for such children
	switch {
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case cmd.ProcessState.Success():
		return Result{}, nil
	case errors.Is(timed.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("it did not finish within the validate_timeout of %v", guard.ValidateTimeout)
	}
	return Result{Failure: err.Error(), Output: cmp.Or(output.String(), "(no output)")}, nil
}

// bothEnds keeps the start of an output, where linters put the first fault, and the end, where tracebacks put theirs.
type bothEnds struct {
	head, tail []byte
	isCut      bool
}

func (b *bothEnds) Write(p []byte) (int, error) {
	fits := min(len(p), maxOutput-len(b.head))
	b.head, b.tail = append(b.head, p[:fits]...), append(b.tail, p[fits:]...)
	if excess := len(b.tail) - maxOutput; excess > 0 {
		b.tail, b.isCut = b.tail[:copy(b.tail, b.tail[excess:])], true
	}
	return len(p), nil
}

func (b *bothEnds) String() string {
	text := string(b.head)
	if b.isCut {
		text += "\n[...]\n"
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return '?'
		}
		return r
	}, strings.ReplaceAll(text+string(b.tail), "\r\n", "\n")))
}
