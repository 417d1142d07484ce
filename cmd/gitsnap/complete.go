package main

import (
	"context"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"gitsnap/bridge"

	"github.com/spf13/cobra"
)

// completionTimeout leaves time to load Salt and start a daemon, but not for a first clone.
const completionTimeout = 5 * time.Second

// completing offers names from the status. It offers none if that fails, since it has no place to say so.
func (i *invocation) completing(namesIn func(statusReport) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var report statusReport
		answer, err := i.call(ctx, &progress{out: io.Discard}, bridge.OpStatus, nil)
		if err != nil || convert(answer, &report) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		found := slices.DeleteFunc(namesIn(report), func(name string) bool {
			return !strings.HasPrefix(name, prefix) || bridge.Printable(name) != name
		})
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

// firstOperands completes only that many.
func firstOperands(count int, complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= count {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

func envNames(report statusReport) []string {
	names := pinnedNames(report)
	for _, status := range report.Fileserver {
		names = slices.AppendSeq(names, maps.Keys(status.Commits))
	}
	for _, status := range report.Pillar {
		names = append(names, status.PillarEnvs...)
	}
	return names
}

func pinnedNames(report statusReport) []string { return slices.Collect(maps.Keys(report.Pins)) }

// unnamedLabel finds the URL in "ref URL #2", since bash does not quote the spaces in a common prefix.
var unnamedLabel = regexp.MustCompile(`^(?:\S+ )?(\S*[:/]\S*)(?: #\d+)?$`)

func remoteNames(report statusReport) (names []string) {
	for e := range report.Entries() {
		names = append(names, unnamedLabel.ReplaceAllString(e.Label, "$1"))
	}
	return names
}
