package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

type statusReport = bridge.Report[bridge.Status]

func statusCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("status", "Show what each remote serves, and what is wrong",
		"if the config is wrong, the daemon cannot start, or minions are refused",
		"gitsnap status", "gitsnap status -c /opt/salt/etc --all", "gitsnap status --json | jq '.fileserver[].commits.base'")
	all := cmd.Flags().Bool("all", false, allUsage)
	cmd.RunE = func(*cobra.Command, []string) error {
		return ask(i, bridge.OpStatus, nil, func(s *screen, report statusReport) { printStatus(s, report, *all) })
	}
	return cmd
}

func printStatus(s *screen, report statusReport, all bool) {
	s.headedTable(remoteRows(report, all), "REMOTE", "KIND", "STATE", "FETCHED", "SERVES", "COMMIT")
	printPins(s, report.Pins, report, all)
	printTrials(s, report.Trials, report, all)
	s.headedTable(orchestrationRows(report.Orchestrations, all), "ORCHESTRATION", "JID", "STARTED", "GENERATION")
	s.headedTable(listenerRows(report.Listeners), "LISTENER", "ADDRESS", "STATE")
	s.headedTable(runRows(report.Runs, all), "MINION", "RUNS", "JID", "STARTED")
	if report.Generation != "" {
		s.note(bold, "generation", report.Generation)
	}
	warnings, faults := troubles(report, all)
	s.notes(yellow, "warning", warnings)
	s.notes(red, "error", faults)
	for e, status := range inConfigOrder(report.Entries(), report) {
		s.validateOutput(e.Label, status.ValidateOutput)
	}
}

// inConfigOrder leaves the entries as they come if the status has no positions for them.
func inConfigOrder[T any](entries iter.Seq2[bridge.RemoteKey, T], report statusReport) iter.Seq2[bridge.RemoteKey, T] {
	positions, values := map[bridge.RemoteKey]int{}, map[bridge.RemoteKey]T{}
	for e, status := range report.Entries() {
		positions[e] = status.Position
	}
	var order []bridge.RemoteKey
	for e, value := range entries {
		order, values[e] = append(order, e), value
	}
	slices.SortStableFunc(order, func(a, b bridge.RemoteKey) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(positions[a], positions[b]))
	})
	return func(yield func(bridge.RemoteKey, T) bool) {
		for _, e := range order {
			if !yield(e, values[e]) {
				return
			}
		}
	}
}

func remoteRows(report statusReport, all bool) (rows [][]cell) {
	for e, status := range inConfigOrder(report.Entries(), report) {
		fetched := "never"
		if status.LastSuccess != nil {
			fetched = ago(*status.LastSuccess)
		}
		lead := append(plain(e.Label, e.Kind), coloured(status.State), cell{text: fetched})
		rows = append(rows, rowsOf(lead, status.Commits, all, func(commit string) []cell { return plain(short(commit)) })...)
	}
	return rows
}

func listenerRows(listeners map[string]bridge.Listener) (rows [][]cell) {
	for name, listener := range sorted(listeners) {
		rows = append(rows, append(plain(name, cmp.Or(listener.Address, "-")), coloured(listener.State)))
	}
	return rows
}

func runRows(runs map[string]bridge.Run, all bool) (rows [][]cell) {
	for minion, run := range sorted(runs) {
		if len(rows) == maxRows && !all {
			return append(rows, andMore(len(runs)-maxRows))
		}
		rows = append(rows, plain(minion, cmp.Or(run.Fun, "-"), cmp.Or(run.JID, "-"), ago(run.Started)))
	}
	return rows
}

func orchestrationRows(orchestrations []bridge.Orchestrating, all bool) (rows [][]cell) {
	for _, o := range orchestrations {
		if len(rows) == maxRows && !all {
			return append(rows, andMore(len(orchestrations)-maxRows))
		}
		rows = append(rows, plain(o.Fun, cmp.Or(o.JID, "-"), ago(o.Started), cmp.Or(o.Generation, "-")))
	}
	return rows
}

// troubles collects what is too long for a table.
func troubles(report statusReport, all bool) (warnings, faults []string) {
	for e, status := range inConfigOrder(report.Entries(), report) {
		if status.LastError != nil {
			faults = append(faults, *status.LastError)
		}
		if len(status.Refuses) > 0 {
			faults = append(faults, fmt.Sprintf("minions are refused in %s, because of %s (%s)", envList(status.Refuses, maxRows, all), e.Label, e.Kind))
		}
		warnings = append(warnings, status.Warning)
		if status.LockedSince != "" {
			lock := bridge.Signed{Since: status.LockedSince, Actor: bridge.Actor{Who: status.LockedBy, Reason: status.LockReason}}
			warnings = append(warnings, fmt.Sprintf("%s was locked %s. Run salt-run fileserver.clear_lock to serve new commits", e.Label, signature(lock)))
		}
		if len(status.Checking) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has new commits that are still being checked, on %s", e.Label, strings.Join(status.Checking, ", ")))
		}
	}
	for name, listener := range sorted(report.Listeners) {
		if message := name + " listener: " + listener.Error; listener.State == bridge.StateClosed {
			warnings = append(warnings, message)
		} else if listener.Error != "" {
			faults = append(faults, message)
		}
	}
	return warnings, faults
}

// ago takes a time in RFC 3339.
func ago(text string) string {
	then, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return text
	}
	return span(time.Since(then), time.Duration.Truncate) + " ago"
}

func span(length time.Duration, round func(length, unit time.Duration) time.Duration) string {
	unit, name := 24*time.Hour, "days"
	switch {
	case length < 2*time.Minute:
		unit, name = time.Second, "s"
	case length < 2*time.Hour:
		unit, name = time.Minute, "min"
	case length < 48*time.Hour:
		unit, name = time.Hour, "h"
	}
	return fmt.Sprintf("%d %s", round(max(0, length), unit)/unit, name)
}
