// Command gitsnap is the Go half of saltext.gitsnap. Salt's shims run it; nobody has to.
package main

import (
	"fmt"
	"os"

	"gitsnap/internal/worker"
)

// version is set by the wheel's build.
var version = "dev"

const usage = `gitsnap serves Salt's states and pillar from git. Salt starts it by itself;
see "salt-run gitsnap.status" and "salt-run gitsnap.update".

  gitsnap check     verify the cache and repair it; --help lists the flags
  gitsnap version   print the version
  gitsnap start     make sure that the daemon runs, and print where it listens
  gitsnap daemon    be the daemon (run by start)
  gitsnap worker    be a git worker (run by the daemon)
`

func main() {
	if worker.AnswerAskpass(os.Args[1:]) {
		return
	}
	verb, args := "help", []string(nil)
	if len(os.Args) > 1 {
		verb, args = os.Args[1], os.Args[2:]
	}
	var err error
	switch verb {
	case "check":
		err = runCheck(args)
	case "start":
		err = runStart(args)
	case "daemon":
		err = runDaemon(args)
	case worker.Verb:
		worker.Serve()
	case "version", "--version":
		fmt.Println("gitsnap", version)
	case "help", "--help", "-h":
		fmt.Print(usage)
	default:
		fmt.Fprintf(os.Stderr, "unknown command %q\n\n%s", verb, usage)
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
