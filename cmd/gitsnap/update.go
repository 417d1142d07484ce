package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

func updateCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("update [REMOTE...]", "Fetch now, and return once the new commits are being served",
		"if a remote failed, or with --commit if that is not served",
		"gitsnap update", "gitsnap update git@example.com:ops/states.git",
		"gitsnap update states --commit 3f2a91c --env base --timeout 300", "gitsnap update --recheck")
	flags := cmd.Flags()
	commit := flags.String("commit", "", "fetch again and again until the commit with this `ID` is served")
	env := flags.String("env", "", "with --commit, the `ENV` that is to serve it, if not just any")
	timeout := flags.String("timeout", "", "with --commit, give up after this many `SECONDS`, if not 60")
	recheck := flags.Bool("recheck", false, "give refused commits to validate and the signature check again")
	all := flags.Bool("all", false, allUsage)
	must(cmd.RegisterFlagCompletionFunc("env", i.completing(envNames)))
	cmd.ValidArgsFunction = i.completing(remoteNames)
	cmd.Args = func(*cobra.Command, []string) error {
		if !flags.Changed("commit") && (flags.Changed("env") || flags.Changed("timeout")) {
			return errors.New("--env and --timeout say where and how long to wait for a --commit")
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, remotes []string) error {
		seconds, err := strconv.ParseUint(*timeout, 10, 31)
		switch {
		case flags.Changed("commit") && strings.TrimSpace(*commit) == "":
			return refuse(i, "commit is empty. Give its id, or leave the argument out")
		case flags.Changed("timeout") && (err != nil || seconds == 0):
			return refuse(i, fmt.Sprintf("timeout must be a whole number from 1 up, not %q", *timeout))
		}
		asked := bridge.Update{
			Fileserver: true, Pillar: true, Names: names(remotes), Recheck: *recheck,
			Commit: strings.TrimSpace(*commit), Env: strings.TrimSpace(*env), Timeout: float64(seconds),
		}
		return ask(i, bridge.OpUpdate, asked, func(s *screen, report bridge.Report[bridge.Outcome]) { printUpdate(s, report, *all) })
	}
	return cmd
}

func printUpdate(s *screen, report bridge.Report[bridge.Outcome], all bool) {
	var rows [][]cell
	var warnings, faults []string
	for e, outcome := range report.Entries() {
		lead := append(plain(e.Label, e.Kind), coloured(outcome.Result))
		rows = append(rows, rowsOf(lead, outcome.Changes, all, func(c bridge.Change) []cell { return plain(short(c.Old), short(c.New)) })...)
		faults = append(faults, outcome.Error)
		if len(outcome.Pinned) > 0 {
			warnings = append(warnings, fmt.Sprintf("a pin keeps the newest commits of %s from %s. Run gitsnap unpin ENV to serve them",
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
