package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

func reloadCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("reload", "Check the edited config, and have the running master serve it",
		"if anything is wrong with it, and nothing has then changed", "gitsnap reload --test", "gitsnap reload")
	test := cmd.Flags().Bool("test", false, "fetch, check and show what would change, but do not switch")
	cmd.RunE = func(*cobra.Command, []string) error {
		return askRunner(i, "reload", map[string]any{"test": *test}, printReload)
	}
	return cmd
}

type reloadReport struct {
	bridge.Report[bridge.Reloaded] `msgpack:",inline"`
	NeedsRestart                   []string `msgpack:"needs_restart"`
}

func printReload(s *screen, report reloadReport) {
	var rows [][]cell
	for remote, change := range report.Entries() {
		if change.Result != bridge.Unchanged {
			rows = append(rows, plain(remote.Label, remote.Kind, change.Result, strings.Join(change.Options, ", "), envList(slices.Sorted(maps.Keys(change.Changes)), maxRows, false)))
		}
	}
	s.headedTable(rows, "REMOTE", "KIND", "RESULT", "OPTIONS", "OTHER COMMITS IN")
	for _, change := range report.Entries() {
		if change.Error != "" {
			s.note(red, "error", change.Error)
		}
	}
	if len(report.NeedsRestart) > 0 {
		s.note(yellow, "warning", "these have changed too, and need a restart of the master: "+strings.Join(report.NeedsRestart, ", "))
	}
	changed := strings.Join(report.Options, ", ")
	switch {
	case report.Reloaded:
		s.conclusion = "The master now serves the new " + changed + "."
	case report.HasFailed():
		s.conclusion = "The master goes on with the config that it had."
	case changed == "":
		s.conclusion = "There is nothing to reload."
	default:
		s.conclusion = "This was a test, and nothing has changed. Run it without --test to serve the new " + changed + "."
	}
}
