package main

import (
	"flag"
	"fmt"
	"strings"

	"gitsnap/bridge"
)

var updateCommand = command{
	name: "update", operands: "[REMOTE...]", summary: "Fetch now, and return once the new commits are being served",
	exitCode: "if a remote failed, or with --commit if that is not served",
	examples: []string{
		"gitsnap update", "gitsnap update git@example.com:ops/states.git",
		"gitsnap update states --commit 3f2a91c --env base --timeout 300", "gitsnap update --recheck",
	},
	define: func(flags *flag.FlagSet) action {
		// Only what was given is passed on, so that the runner tells an empty --commit from none.
		arguments := map[string]any{}
		for name, usage := range map[string]string{
			"commit":  "fetch again and again until the commit with this `ID` is served",
			"env":     "with --commit, the `ENV` that is to serve it, if not just any",
			"timeout": "with --commit, give up after this many `SECONDS`, if not 60",
		} {
			flags.Func(name, usage, func(value string) error { arguments[name] = value; return nil })
		}
		recheck := flags.Bool("recheck", false, "give refused commits to validate and the signature check again")
		all := flags.Bool("all", false, allUsage)
		return func(i *invocation, remotes []string) error {
			if arguments["commit"] == nil && len(arguments) > 0 {
				return i.misuse("--env and --timeout say where and how long to wait for a --commit")
			}
			arguments["remote"], arguments["recheck"] = remotes, *recheck
			return ask(i, arguments, func(s *screen, report bridge.Report[bridge.Outcome]) { printUpdate(s, report, *all) })
		}
	},
}

func printUpdate(s *screen, report bridge.Report[bridge.Outcome], all bool) {
	var rows [][]cell
	var warnings, faults []string
	for e, outcome := range report.Entries() {
		lead := append(plain(e.Label, e.Kind), verdict(outcome.Result))
		rows = append(rows, rowsOf(lead, outcome.Changes, all, func(c bridge.Change) []cell { return plain(short(c.Old), short(c.New)) })...)
		if faults = append(faults, outcome.Error); len(outcome.Pinned) > 0 {
			warnings = append(warnings, fmt.Sprintf("a pin keeps the newest commits of %s from %s. Run salt-run gitsnap.unpin to serve them",
				e.Label, strings.Join(outcome.Pinned, ", ")))
		}
	}
	s.headedTable(rows, "REMOTE", "KIND", "RESULT", "CHANGED", "FROM", "TO")
	if report.Served != "" {
		s.note(green, "served", report.Served)
	}
	s.notes(yellow, "warning", warnings)
	s.notes(red, "error", faults)
	for e, outcome := range report.Entries() {
		s.validateOutput(e.Label, outcome.ValidateOutput)
	}
}
