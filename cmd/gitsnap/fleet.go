package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
	"gitsnap/internal/launch"
)

// These bound an answer without --all: the rows of minions, the names in a cell, the commits of a remote and the kinds of failure.
const maxMinionRows, maxNames, maxCommitRows, maxFailures = 30, 3, 5, 5

func fleetCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("fleet [TARGET]", "Show which commits the minions have run, and which are behind or failing", "if it cannot tell",
		"gitsnap fleet", "gitsnap fleet 'web*'", "gitsnap fleet --failed", "gitsnap fleet --commit 3f2a91c --ids")
	flags, target := cmd.Flags(), addTargetFlags(cmd)
	env := i.addEnvFlag(cmd, "", "show only this `ENV`, and the minions that have run it")
	commits := flags.StringArray("commit", nil, "show the minions that have ever run the commit with this `ID`; may be repeated")
	behind := flags.Bool("behind", false, "show the minions whose next highstate would read other commits")
	failed := flags.Bool("failed", false, "show the minions that are failing")
	ids := flags.Bool("ids", false, "print only the minions' ids, as salt -L takes them")
	all := flags.Bool("all", false, "list every minion, commit and failure")
	cmd.MarkFlagsMutuallyExclusive("ids", "json")
	cmd.Args = operands(0, 1, "one target at most")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		render := func(s *screen, fleet bridge.Fleet) { printFleet(s, fleet, *all) }
		if *ids {
			// Only the list may reach the command that it is pasted into.
			out := i.screen
			i.screen, render = newScreen(os.Stderr), func(_ *screen, fleet bridge.Fleet) { out.line(*cmp.Or(fleet.List, new(""))) }
		}
		if err := checkOptionalTarget(cmd, args, target()); err != nil {
			return refuse(i, err.Error())
		} else if hasEmpty(*commits...) {
			return refuse(i, "commit is empty. Give it a value, or leave the argument out")
		}
		// Only Salt can match the other targets, and it lists the accepted minions too unless a master is running.
		if target() == "glob" && launch.Unedited(i.confFile(), version) != "" {
			asked := bridge.AskFleet{
				HasTarget: *ids || len(args) > 0, Glob: strings.TrimSpace(strings.Join(args, "")),
				Env: strings.TrimSpace(*env), Commits: names(*commits), Behind: *behind, Failed: *failed,
			}
			if !*all && !i.asJSON {
				asked.Rows = maxMinionRows + 1
			}
			return ask(i, bridge.OpFleet, asked, render)
		}
		asked := map[string]any{"tgt_type": target(), "env": orNil(*env), "commit": *commits, "behind": *behind, "failed": *failed}
		if len(args) > 0 || *ids {
			asked["tgt"] = append(args, "*")[0]
		}
		return askRunner(i, "fleet", asked, render)
	}
	return cmd
}

func printFleet(s *screen, fleet bridge.Fleet, all bool) {
	s.line(fleetSummary(fleet.Counts))
	s.headedTable(commitRows(fleet.Commits, all), "ENV", "REMOTE", "KIND", "COMMIT", "MARKS", "MINIONS", "FAILING", "SUBJECT", "WHICH")
	s.headedTable(minionRows(fleet.Minions, total(fleet.Counts), all), "MINION", "STATE", "LAST RUN", "RESULT", "ENDED", "READ", "LAST GOOD HIGHSTATE", "TRYING")
	for n, failure := range fleet.Failures {
		if n == maxFailures && !all {
			s.section(fmt.Sprintf("And %d more kinds of failure; see --all", len(fleet.Failures)-n))
			break
		}
		printFailure(s, failure, all)
	}
	if len(fleet.NeverRun) > 0 && fleet.Minions == nil {
		since := ""
		if fleet.Since != "" {
			since = " (the record began " + ago(fleet.Since) + ")"
		}
		s.note(yellow, "never run", nameList(fleet.NeverRun, maxRows, all)+since)
	}
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

func fleetSummary(counts map[string]int) string {
	var parts []string
	for _, state := range bridge.MinionStates {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], strings.Replace(state, bridge.MinionNever, "never run", 1)))
		}
	}
	if len(parts) == 0 {
		return "No minions."
	}
	return fmt.Sprintf("%s: %s.", plural(total(counts), "minion"), strings.Join(parts, ", "))
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// commitRows takes the commits of each remote together, with the most notable first.
func commitRows(commits []bridge.RunBy, all bool) (rows [][]cell) {
	for len(commits) > 0 {
		first := commits[0]
		count := slices.IndexFunc(append(slices.Clip(commits), bridge.RunBy{}), func(c bridge.RunBy) bool {
			return c.Env != first.Env || c.Remote != first.Remote || c.Kind != first.Kind
		})
		lead := plain(first.Env, first.Remote, first.Kind)
		for n, c := range commits[:count] {
			if n >= maxCommitRows && !c.Bad && count > n+1 && !all {
				rows = append(rows, slices.Concat(lead, andMore(count-n)))
				break
			}
			rows, lead = append(rows, slices.Concat(lead, commitCells(c, all))), make([]cell, len(lead))
		}
		commits = commits[count:]
	}
	return rows
}

func commitCells(c bridge.RunBy, all bool) []cell {
	mark, count, failing := cell{text: "-"}, strconv.Itoa(len(c.Minions)), cell{text: "0"}
	switch {
	case c.Bad:
		mark = cell{"bad", red}
	case c.Served:
		mark = cell{"served", green}
	case c.Tried:
		mark = cell{"tried", yellow}
	}
	if len(c.Partial) > 0 {
		count += fmt.Sprintf(" +%d partly", len(c.Partial))
	}
	if c.Failing > 0 {
		failing = cell{strconv.Itoa(c.Failing), red}
	}
	which := nameList(slices.Concat(c.Minions, c.Partial), maxNames, all)
	return []cell{{text: short(c.Commit)}, mark, {text: count}, failing, {text: cut(c.Subject, 30)}, {text: which}}
}

// minionRows takes the first of count minions, or all.
func minionRows(minions map[string]bridge.Minion, count int, all bool) (rows [][]cell) {
	ids := slices.SortedFunc(maps.Keys(minions), func(a, b string) int {
		return cmp.Or(bridge.ByNeed(minions[a].State, minions[b].State), cmp.Compare(a, b))
	})
	for n, id := range ids {
		if n == maxMinionRows && count > n+1 && !all {
			return append(rows, andMore(count-n))
		}
		m, last, good := minions[id], plain("-", "-", "-", "-"), "-"
		if run := m.LastRun; run != nil {
			last = []cell{{text: run.Kind}, coloured(run.Result), {text: ago(run.Ended)}, {text: commitList(run.Commits, all)}}
		}
		if m.LastGood != nil {
			good = ago(m.LastGood.Ended)
		}
		state := coloured(m.State)
		if m.Running {
			state.text += ", running"
		}
		trials := strings.Join(slices.Compact(slices.Sorted(maps.Values(m.Trials))), ", ")
		rows = append(rows, slices.Concat([]cell{{text: id}, state}, last, plain(good, cmp.Or(trials, "-"))))
	}
	return rows
}

func commitList(commits bridge.Commits, all bool) string {
	var ids []string
	for _, remotes := range sorted(commits) {
		for _, envs := range sorted(remotes) {
			for _, commit := range sorted(envs) {
				if id := commit[:min(len(commit), 7)]; !slices.Contains(ids, id) {
					ids = append(ids, id)
				}
			}
		}
	}
	return cmp.Or(nameList(ids, maxNames, all), "-")
}

func printFailure(s *screen, failure bridge.Failure, all bool) {
	s.section("Failing: " + nameList(failure.Minions, maxRows, all))
	var rows [][]cell
	add := func(label cell, states []string) {
		for n, state := range states {
			if n == maxRows && !all {
				rows = append(rows, append(plain("", ""), andMore(len(states)-n)...))
				break
			}
			rows, label = append(rows, []cell{{}, label, {text: state}}), cell{}
		}
	}
	add(cell{"newly", red}, failure.NewlyFailing)
	add(cell{"still", yellow}, failure.StillFailing)
	s.table(rows)
	if len(rows) == 0 {
		s.line("  It failed before any state ran. Salt's job cache has the cause.")
	}
	switch {
	case !failure.HadGoodRun:
		s.line("  There is no good highstate to compare with.")
	case len(failure.Between) == 0:
		s.line("  The first bad run read the same commits as the last good highstate.")
	}
	for _, b := range failure.Between {
		s.line(fmt.Sprintf("  %s (%s) went from %s to %s", b.Remote, b.Kind, short(b.Good), short(b.Bad)))
		rows = nil
		for _, commit := range b.Commits {
			if len(rows) < maxCommitRows || all {
				rows = append(rows, plain("", "", short(commit.Commit), subject(commit.Subject), commit.Author))
			}
		}
		if b.Count > len(rows) {
			rows = append(rows, append(plain("", ""), styled(dim, fmt.Sprintf("and %d more", b.Count-len(rows)))...))
		}
		s.table(rows)
	}
}
