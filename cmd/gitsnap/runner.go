package main

import (
	"bytes"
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

// bootstrap keeps the working directory off Python's path, and adds this install, which --target leaves off it.
const bootstrap = `import sys
sys.path[:] = [*filter(None, sys.path), sys.argv[1]]
from saltext.gitsnap import command_runner
command_runner.main(*sys.argv[2:])`

var errNoSalt = errors.New("cannot find the Python that Salt runs on. Put salt-run on PATH, or name that Python in GITSNAP_PYTHON")

// callRunner has Salt's own Python read the config and call a function of the gitsnap runner.
func callRunner(configDir, function string, arguments map[string]any) (answer []byte, err error) {
	python, err := saltsPython()
	if err != nil {
		return nil, err
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if arguments == nil {
		arguments = map[string]any{}
	}
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ours.Close()

	// The binary is saltext/gitsnap/bin/gitsnap.
	cmd := exec.Command(python, "-c", bootstrap, filepath.Join(binary, "../../../.."), configDir, function, string(encoded))
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &log, &log, []*os.File{theirs}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}, time.Second
	if err = errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, fmt.Errorf("cannot run Salt's Python: %w", err)
	}
	answer = awaitAnswer(msgpack.NewDecoder(ours), newProgress(os.Stderr))
	_ = ours.Close()
	_ = cmd.Wait() // the answer has the verdict
	for line := range strings.Lines(log.String()) {
		// Without a master, the daemon's log comes here, and repeats each failure of the answer.
		if _, message, isOurs := strings.Cut(strings.TrimSpace(line), "gitsnap: "); !isOurs || !bytes.Contains(answer, []byte(message)) {
			fmt.Fprint(os.Stderr, line)
		}
	}
	if answer == nil {
		return nil, fmt.Errorf("%s ended without an answer (%v). Check that it is the Python that Salt runs on", python, cmd.ProcessState)
	}
	return answer, nil
}

func awaitAnswer(decoder *msgpack.Decoder, progress *progress) []byte {
	defer progress.clear()
	for {
		var message struct {
			Progress []bridge.Progress  `msgpack:"progress"`
			Answer   msgpack.RawMessage `msgpack:"answer"`
		}
		if decoder.Decode(&message) != nil {
			return nil
		}
		if message.Answer != nil {
			return message.Answer
		}
		progress.show(message.Progress)
	}
}

// saltsPython is named by the command that pip installs. The bare binary looks where salt-run is.
func saltsPython() (string, error) {
	if python := os.Getenv("GITSNAP_PYTHON"); python != "" {
		return python, nil
	}
	saltRun, err := exec.LookPath("salt-run")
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
