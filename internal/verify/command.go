package verify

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
	"gitsnap/internal/repo"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// maxOutput is how much is kept of each end of what a command prints.
const maxOutput = 2000

// candidate is a commit to be validated.
type candidate struct {
	*repo.Repo
	tip store.Tip
	// blobOf returns a file's content, or zero for one that is to be left out.
	blobOf func(snapshot.Place) (store.ID, error)
}

// runCommand says how the validate command has failed on a copy of the commit, or returns "". What it printed may
// quote pillar, so that is for the operator alone. An error means that the command could not give an answer.
func runCommand(ctx context.Context, checks config.Checks, c candidate) (failed, printed string, err error) {
	dir, err := c.Store.Dir.MakeTemp()
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(dir)
	if err := c.writeOut(dir); err != nil {
		return "", "", err
	}

	timed, cancel := context.WithTimeout(ctx, checks.ValidateTimeout)
	defer cancel()
	var output bothEnds
	cmd := exec.CommandContext(timed, "/bin/sh", "-c", checks.Validate)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	// The daemon's own environment has an ssh agent and the passwords of proxies.
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LANG=C.UTF-8",
		"GITSNAP_DIR=" + dir, "GITSNAP_COMMIT=" + c.tip.Commit.String(), "GITSNAP_REMOTE=" + c.URL(),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 200 * time.Millisecond // a child that it leaves behind keeps the output open

	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return "", "", err
	}
	err = cmd.Wait()
	_ = cmd.Cancel() // for such children
	switch {
	case ctx.Err() != nil:
		return "", "", ctx.Err()
	case cmd.ProcessState.Success():
		return "", "", nil
	case errors.Is(timed.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("it did not finish within the validate_timeout of %v", checks.ValidateTimeout)
	}
	return err.Error(), cmp.Or(output.String(), "(no output)"), nil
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
