// Command gitsnap is the Go half of saltext.gitsnap. Salt's shims run it as the daemon, and people
// run it to see, update and roll back what is served.
package main

import (
	"errors"
	"fmt"
	"os"

	"gitsnap/internal/worker"
)

// version is set by the wheel's build.
var version = "dev"

// errReported ends a command whose output already says what failed.
var errReported = errors.New("the command failed")

// usageError is a fault of the command line.
type usageError struct{ error }

func main() {
	if worker.AnswerAskpass(os.Args[1:]) {
		return
	}
	err := run(os.Args[1:], newScreen(os.Stdout))
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, err)
	}
	if _, isUsage := errors.AsType[usageError](err); isUsage {
		os.Exit(2)
	}
	os.Exit(1)
}

// run keeps the internal verbs out of cobra's tree, so that they neither wait for it nor show in help.
func run(args []string, out *screen) error {
	if len(args) > 0 {
		switch args[0] {
		case "start":
			return runStart(args[1:])
		case "daemon":
			return runDaemon(args[1:])
		case worker.Verb:
			worker.Serve()
			return nil
		}
	}
	return execute(args, out)
}
