package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

// maxPaths is how many paths of one remote are listed without --all.
const maxPaths = 40

const allPathsUsage = "list every path, however many differ"

type differenceReport = bridge.Report[bridge.Difference]

func diffCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("diff OLD [NEW]", "List the paths that an environment's last update changed, or that differ",
		"if they cannot be compared, and not because they differ",
		"gitsnap diff base", "gitsnap diff base dev", "gitsnap diff 3f2a91c 9b8c7d6 --env dev")
	env := cmd.Flags().String("env", "", "the `ENV` that gives two commits their root and mountpoint, if not base")
	all := cmd.Flags().Bool("all", false, allPathsUsage)
	must(cmd.RegisterFlagCompletionFunc("env", i.completing(envNames)))
	cmd.Args, cmd.ValidArgsFunction = operands(1, 2, "one environment, or two environments or commits"), firstOperands(2, i.completing(envNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		asked := bridge.Diff{Old: operand(args, 0), New: operand(args, 1), Env: strings.TrimSpace(*env)}
		return ask(i, bridge.OpDiff, asked, func(s *screen, report differenceReport) {
			if printDifferences(s, report, *all) == 0 && len(report.Errors) == 0 {
				s.conclusion = "Nothing differs."
			}
		})
	}
	return cmd
}

// printDifferences returns the number of remotes.
func printDifferences(s *screen, report differenceReport, all bool) int {
	for e, d := range report.Entries() {
		s.section(e.Label + " (" + e.Kind + ")")
		s.table([][]cell{side("from", d.Old, d.OldSubject), side("to", d.New, d.NewSubject)})
		s.table(pathRows(d, all))
	}
	return len(report.Fileserver) + len(report.Pillar)
}

func side(word, commit, title string) []cell {
	if commit == "" {
		title = "nothing served"
	}
	return plain("", word, short(commit), subject(title))
}

func pathRows(d bridge.Difference, all bool) (rows [][]cell) {
	add := func(letter cell, paths []string) {
		for _, path := range paths {
			rows = append(rows, []cell{{}, letter, {text: path}})
		}
	}
	add(cell{"A", green}, d.Added)
	add(cell{"D", red}, d.Removed)
	add(cell{"M", yellow}, d.Modified)
	slices.SortFunc(rows, func(a, b []cell) int { return cmp.Compare(a[2].text, b[2].text) })
	if len(rows) > maxPaths && !all {
		return append(rows[:maxPaths], append(plain(""), andMore(len(rows)-maxPaths)...))
	}
	return rows
}
