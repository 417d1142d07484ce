// Command gitsnap is the Go half of saltext.gitsnap. Salt's shims run it as the daemon, and people
// run it to see and update what is served.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gitsnap/internal/worker"
)

// version is set by the wheel's build.
var version = "dev"

var commands = []command{statusCommand, updateCommand, explainCommand, doctorCommand, checkCommand, installCommand}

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

func run(args []string, out *screen) error {
	verb, args := splitVerb(args)
	if verb == "help" && len(args) > 0 {
		verb, args = args[0], []string{"--help"}
	}
	switch verb {
	case "start":
		return runStart(args)
	case "daemon":
		return runDaemon(args)
	case worker.Verb:
		worker.Serve()
	case "version", "--version", "-V":
		out.line("gitsnap " + version)
	case "", "help", "--help", "-h":
		printUsage(out)
	default:
		i := slices.IndexFunc(commands, func(c command) bool { return c.name == verb })
		if i < 0 {
			return usageError{fmt.Errorf("unknown command %q. gitsnap --help lists them", verb)}
		}
		return commands[i].execute(args, out)
	}
	return nil
}

// splitVerb lets the flags that all commands have come first, as they do for salt-run.
func splitVerb(args []string) (verb string, rest []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, hasValue := strings.Cut(args[i], "="); name {
		case "-c", "--config-dir":
			if !hasValue {
				i++
			}
		case "--json":
		default:
			return args[i], slices.Concat(args[:i], args[i+1:])
		}
	}
	return "", nil
}

func printUsage(out *screen) {
	out.line("gitsnap serves Salt's states and pillar from git. Salt starts its daemon by itself.")
	out.section("Usage:")
	out.line("  gitsnap COMMAND [-c DIR] [--json]")
	out.section("Commands:")
	var rows [][]cell
	for _, c := range commands {
		rows = append(rows, plain("  "+c.name, c.summary))
	}
	out.table(append(rows, plain("  version", "Print the version")))
	out.section("Examples:")
	for _, c := range commands {
		out.line("  " + c.examples[0])
	}
	out.line("")
	out.line("gitsnap COMMAND --help has its flags and more examples.")
}
