package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
)

// runnerBootstrap keeps the working directory off Python's path. This install is on it only for the
// import, so that the command fails if Salt's config does not lead to it.
const runnerBootstrap = `import sys
sys.path[:] = [*filter(None, sys.path), sys.argv[1]]
from saltext.gitsnap import command_runner
del sys.path[-1]
command_runner.main(*sys.argv[2:])`

var errNoSalt = errors.New("cannot find the Python that Salt runs on. Put salt-run on PATH, or name that Python in GITSNAP_PYTHON")

// callRunner has Salt's own Python read the config and call a function of the gitsnap runner.
func callRunner(ctx context.Context, progress *progress, configDir, function string, arguments map[string]any) ([]byte, error) {
	if arguments == nil {
		arguments = map[string]any{}
	}
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	return callPython(ctx, progress, runnerBootstrap, configDir, function, string(encoded))
}

// whereInstalled returns this program, and the directory that pip installed it to.
func whereInstalled() (binary, home string, err error) {
	binary, err = os.Executable()
	// It is saltext/gitsnap/bin/gitsnap.
	return binary, filepath.Join(binary, "../../../.."), err
}

// callPython runs a bootstrap in Salt's own Python, and returns the answer that it sends.
// Python's log goes where the progress does.
func callPython(ctx context.Context, progress *progress, bootstrap string, args ...string) (answer []byte, err error) {
	python, err := saltsPython()
	if err != nil {
		return nil, err
	}
	_, home, err := whereInstalled()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	// A child of Python's may hold the pipe open after Python is killed.
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()

	cmd := exec.CommandContext(ctx, python, append([]string{"-c", bootstrap, home}, args...)...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &log, &log, []*os.File{theirs}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}, time.Second
	if err = errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, fmt.Errorf("cannot run Salt's Python: %w", err)
	}
	answer = awaitAnswer(msgpack.NewDecoder(ours), progress)
	_ = ours.Close()
	_ = cmd.Wait() // the answer says how it went
	for line := range strings.Lines(log.String()) {
		// Without a master, the daemon's log comes here, and repeats each failure of the answer.
		if _, message, isOurs := strings.Cut(strings.TrimSpace(line), "gitsnap: "); !isOurs || !bytes.Contains(answer, []byte(message)) {
			_, _ = fmt.Fprint(progress.out, line)
		}
	}
	if answer == nil {
		return nil, fmt.Errorf("%s ended without an answer (%v). Check that it is the Python that Salt runs on", python, cmd.ProcessState)
	}
	return answer, nil
}

// message is what Python sends: progress, again and again, and then the answer.
type message struct {
	Progress []bridge.Progress  `msgpack:"progress"`
	Answer   msgpack.RawMessage `msgpack:"answer"`
}

func awaitAnswer(decoder *msgpack.Decoder, progress *progress) []byte {
	messages := make(chan message)
	go func() {
		defer close(messages)
		for {
			var next message
			if decoder.Decode(&next) != nil {
				return
			}
			messages <- next
			if next.Answer != nil {
				return
			}
		}
	}()
	// Python sends nothing while Salt loads, and that wait is shown too.
	ticker := time.NewTicker(progressTick)
	defer ticker.Stop()
	defer progress.clear()
	for waitingFor := loadingConfig; ; {
		select {
		case next, isOpen := <-messages:
			if !isOpen || next.Answer != nil {
				return next.Answer
			}
			waitingFor = describeWait(next.Progress)
		case <-ticker.C:
			progress.show(waitingFor)
		}
	}
}

// saltsPython is named by the command that pip installs. The bare binary looks where salt-run is.
func saltsPython() (string, error) {
	if python := os.Getenv("GITSNAP_PYTHON"); python != "" {
		return python, nil
	}
	saltRun, err := exec.LookPath("salt-run")
	if err != nil {
		saltRun, err = exec.LookPath("salt-call") // all that a masterless minion has
	}
	if err == nil {
		saltRun, err = filepath.EvalSymlinks(saltRun)
	}
	if err != nil {
		return "", errNoSalt
	}
	script, _ := os.ReadFile(saltRun) // the other places are then left
	first, _, _ := strings.Cut(string(script), "\n")
	var candidates []string
	for word := range strings.FieldsSeq(strings.TrimPrefix(first, "#!")) {
		if strings.Contains(filepath.Base(word), "python") {
			candidates = append(candidates, word)
		}
	}
	// In Salt's own packages, and in a venv with a long path, the script starts with a shell.
	dir := filepath.Dir(saltRun)
	for _, candidate := range append(candidates, filepath.Join(dir, "bin", "python3"), filepath.Join(dir, "python3")) {
		if python, err := exec.LookPath(candidate); err == nil {
			return python, nil
		}
	}
	return "", errNoSalt
}
