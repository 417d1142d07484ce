package main

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gitsnap/bridge"
)

var statusCommand = command{
	name: "status", summary: "Show what each remote serves, and what is wrong",
	exitCode: "only if the config is wrong or the daemon cannot start",
	examples: []string{"gitsnap status", "gitsnap status -c /opt/salt/etc --all", "gitsnap status --json | jq '.fileserver[].commits.base'"},
	define: func(flags *flag.FlagSet) action {
		all := flags.Bool("all", false, allUsage)
		return func(i *invocation, _ []string) error {
			return ask(i, nil, func(s *screen, report bridge.Report[bridge.Status]) { printStatus(s, report, *all) })
		}
	},
}

func printStatus(s *screen, report bridge.Report[bridge.Status], all bool) {
	s.headedTable(remoteRows(report, all), "REMOTE", "KIND", "STATE", "FETCHED", "SERVES", "COMMIT")
	s.headedTable(pinRows(report.Pins), "PINNED", "BY", "SINCE", "REMOTE", "KIND", "COMMIT", "NEWEST", "BEHIND")
	s.headedTable(listenerRows(report.Listeners), "LISTENER", "ADDRESS", "STATE")
	s.headedTable(runRows(report.Runs, all), "MINION", "RUNS", "JID", "STARTED")
	if report.Generation != "" {
		s.note(bold, "generation", report.Generation)
	}
	warnings, faults := troubles(report)
	s.notes(yellow, "warning", warnings)
	s.notes(red, "error", faults)
	for e, status := range report.Entries() {
		s.validateOutput(e.Label, status.ValidateOutput)
	}
}

func remoteRows(report bridge.Report[bridge.Status], all bool) (rows [][]cell) {
	for e, status := range report.Entries() {
		fetched := "never"
		if status.LastSuccess != nil {
			fetched = ago(*status.LastSuccess)
		}
		lead := append(plain(e.Label, e.Kind), verdict(status.State), cell{text: fetched})
		rows = append(rows, rowsOf(lead, status.Commits, all, func(commit string) []cell { return plain(short(commit)) })...)
	}
	return rows
}

func pinRows(pins map[string]bridge.Pinned) (rows [][]cell) {
	for env, pin := range sorted(pins) {
		lead, before := append(styled(yellow, env), plain(pin.By, ago(pin.Since))...), len(rows)
		for e, held := range pin.Entries() {
			rows = append(rows, slices.Concat(lead, plain(e.Label, e.Kind, short(held.Commit), short(held.Newest), strconv.Itoa(held.Behind))))
			lead = make([]cell, len(lead))
		}
		if len(rows) == before {
			rows = append(rows, append(lead, cell{text: "-"}))
		}
	}
	return rows
}

func listenerRows(listeners map[string]bridge.Listener) (rows [][]cell) {
	for name, listener := range sorted(listeners) {
		rows = append(rows, append(plain(name, cmp.Or(listener.Address, "-")), verdict(listener.State)))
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

// troubles collects what is too long for a table.
func troubles(report bridge.Report[bridge.Status]) (warnings, faults []string) {
	for e, status := range report.Entries() {
		if status.LastError != nil {
			faults = append(faults, *status.LastError)
		}
		if warnings = append(warnings, status.Warning); status.LockedSince != "" {
			warnings = append(warnings, fmt.Sprintf("%s was locked %s. Run salt-run fileserver.clear_lock to serve new commits", e.Label, ago(status.LockedSince)))
		}
		if len(status.Checking) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s has new commits that are still being checked, on %s", e.Label, strings.Join(status.Checking, ", ")))
		}
	}
	for env, pin := range sorted(report.Pins) {
		if len(pin.NotHeld) > 0 {
			warnings = append(warnings, fmt.Sprintf("the pin of %s does not hold %s. Run salt-run gitsnap.pin again", env, strings.Join(pin.NotHeld, ", ")))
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
	switch age := max(0, time.Since(then)); {
	case err != nil:
		return text
	case age < 2*time.Minute:
		return fmt.Sprintf("%d s ago", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/(24*time.Hour))
	}
}
