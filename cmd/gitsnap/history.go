package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

// Without --all, a timeline has this many rows, and a row names this many environments.
const maxMoments, maxMomentEnvs = 20, 3

func historyCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("history [ENV]", "List what states and pillar have served, newest first",
		"if there is no such environment, or no history is kept",
		"gitsnap history base", "gitsnap history --all")
	all := cmd.Flags().Bool("all", false, "list every row, and every environment of a row")
	cmd.Args, cmd.ValidArgsFunction = operands(0, 1, "one environment, or none"), firstOperands(1, i.completing(envNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return ask(i, bridge.OpHistory, bridge.History{Env: operand(args, 0)}, func(s *screen, report bridge.Report[bridge.Timeline]) { printHistory(s, report, *all) })
	}
	return cmd
}

// moment is a period of one remote, with the environments that share it.
type moment struct {
	bridge.RemoteKey
	bridge.Period
	began time.Time
	envs  []string
}

// timeline puts all remotes in one list, since a bad deploy may be of states or of pillar.
func timeline(report bridge.Report[bridge.Timeline]) (moments []*moment) {
	for e, byEnv := range report.Entries() {
		seen := map[bridge.Period]*moment{}
		for env, periods := range sorted(byEnv) {
			for _, period := range periods {
				period.Ref = "" // most often the environment's name again
				if seen[period] == nil {
					began, _ := time.Parse(time.RFC3339, period.Since) // the row then shows the text
					seen[period] = &moment{RemoteKey: e, Period: period, began: began}
					moments = append(moments, seen[period])
				}
				seen[period].envs = append(seen[period].envs, env)
			}
		}
	}
	slices.SortStableFunc(moments, func(a, b *moment) int { return cmp.Or(cmp.Compare(b.Update, a.Update), b.began.Compare(a.began)) })
	return moments
}

func printHistory(s *screen, report bridge.Report[bridge.Timeline], all bool) {
	moments := timeline(report)
	var rows [][]cell
	for n, m := range moments {
		if n == maxMoments && !all {
			rows = append(rows, andMore(len(moments)-n))
			break
		}
		since := m.Since
		if !m.began.IsZero() {
			since = m.began.UTC().Format(time.DateTime)
		}
		rows = append(rows, slices.Concat(
			plain(strconv.FormatInt(m.Update, 10), since, m.Label, m.Kind, envList(m.envs, maxMomentEnvs, all), short(m.Commit)),
			[]cell{marks(m.Period)}, plain(cmp.Or(subject(m.Subject), "-"), cmp.Or(cut(m.Author, 24), "-"))))
	}
	s.headedTable(rows, "UPDATE", "SINCE (UTC)", "REMOTE", "KIND", "ENVS", "COMMIT", "MARKS", "SUBJECT", "AUTHOR")
	if len(rows) == 0 && len(report.Errors) == 0 {
		s.conclusion = "There is no history yet."
	}
}

func marks(period bridge.Period) cell {
	var words []string
	var colour style
	if period.Pinned {
		words, colour = append(words, "pinned"), yellow
	}
	if period.Bad {
		words, colour = append(words, "bad"), red
	}
	if period.Refused {
		words, colour = append(words, "refused"), red
	} else if period.Commit == "" {
		words = append(words, "nothing served")
	}
	return cell{cmp.Or(strings.Join(words, ", "), "-"), colour}
}
