package main

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
)

// maxRows is how many environments of one remote are listed without --all.
const maxRows = 10

const allUsage = "list every environment, however many a remote has"

func sorted[T any](values map[string]T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if !yield(key, values[key]) {
				return
			}
		}
	}
}

func baseFirst(envs iter.Seq[string]) []string {
	names := slices.Sorted(envs)
	if i := slices.Index(names, config.BaseEnv); i > 0 {
		return slices.Concat(names[i:i+1], names[:i], names[i+1:])
	}
	return names
}

// envList is bounded, since each branch and tag may be an environment.
func envList(envs []string, most int, all bool) string {
	return nameList(baseFirst(slices.Values(envs)), most, all)
}

func nameList(names []string, most int, all bool) string {
	if all || len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// rowsOf gives a remote a row for each environment, with base first. Only the first starts with lead.
func rowsOf[T any](lead []cell, byName map[string]T, all bool, describe func(T) []cell) (rows [][]cell) {
	names := baseFirst(maps.Keys(byName))
	if len(names) == 0 {
		return [][]cell{slices.Concat(lead, plain("-"))}
	}
	for n, name := range names {
		if n == maxRows && len(names) > maxRows+1 && !all {
			return append(rows, slices.Concat(lead, andMore(len(names)-n)))
		}
		rows, lead = append(rows, slices.Concat(lead, plain(name), describe(byName[name]))), make([]cell, len(lead))
	}
	return rows
}

func andMore(count int) []cell { return styled(dim, fmt.Sprintf("and %d more; see --all", count)) }

var stateStyles = map[string]style{
	bridge.StateOK: green, bridge.StateFetching: yellow, bridge.StateClosed: yellow, bridge.StateFailing: red,
	bridge.Changed: green, bridge.Held: yellow, bridge.Failed: red,
	bridge.MinionCurrent: green, bridge.MinionBehind: yellow, bridge.MinionUnknown: yellow, bridge.RunSucceeded: green,
	bridge.Clean: green, bridge.Repaired: yellow, bridge.Damaged: red,
}

func coloured(word string) cell { return cell{word, stateStyles[word]} }

func short(commit string) string {
	if commit == "" {
		return "-"
	}
	return commit[:min(len(commit), 12)]
}

// subject keeps a row readable.
func subject(text string) string { return cut(text, 50) }

func cut(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return strings.TrimRight(string(runes[:width-3]), " ") + "..."
	}
	return text
}

// notes writes each message once, since entries with one URL fail alike.
func (s *screen) notes(colour style, label string, messages []string) {
	for i, message := range messages {
		if message != "" && slices.Index(messages, message) == i {
			s.note(colour, label, message)
		}
	}
}

// validateOutput shows what the validate command printed for each ref that it refused.
func (s *screen) validateOutput(remote string, outputs map[string]string) {
	for ref, output := range sorted(outputs) {
		s.section(fmt.Sprintf("validate on %s of %s:", ref, remote))
		for line := range strings.Lines(strings.ReplaceAll(output, "\t", "    ")) {
			s.line("  " + strings.TrimRight(line, "\r\n"))
		}
	}
}
