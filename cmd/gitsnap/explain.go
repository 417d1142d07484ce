package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

func explainCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("explain PATH", "Show which commit serves a file or sets a pillar key, or why none does", "if a minion would not get the file or the key",
		"gitsnap explain salt://nginx/init.sls", "gitsnap explain top.sls --env dev", "gitsnap explain nginx --minion web1",
		"gitsnap explain --pillar nginx:workers --minion web1")
	env := i.addEnvFlag(cmd, "base", "the `ENV` to look in")
	minion := cmd.Flags().String("minion", "", "take the trial and the run of the minion with this `ID` into account")
	key := cmd.Flags().String("pillar", "", "in place of a path, explain this `KEY` of the minion's pillar, with --env as its pillarenv")
	cmd.Flags().StringVar(env, "saltenv", *env, "")
	must(cmd.Flags().MarkHidden("saltenv"))
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if cmd.Flags().Changed("pillar") {
			return operands(0, 0, "a path or --pillar, not both")(cmd, args)
		}
		return operands(1, 1, "one path, and any environment as --env")(cmd, args)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		asked := map[string]any{}
		if cmd.Flags().Changed("minion") {
			asked["minion"] = *minion
		}
		if len(args) > 0 {
			asked["path"], asked["saltenv"] = args[0], *env
			return askRunner(i, "explain", asked, printExplanation)
		}
		if asked["pillar"] = *key; cmd.Flags().Changed("env") || cmd.Flags().Changed("saltenv") {
			asked["pillarenv"] = *env
		}
		return askRunner(i, "explain", asked, printKeyExplanation)
	}
	return cmd
}

// explanation is bridge.Explanation with the other backends, which the runner adds.
type explanation struct {
	Path      string        `msgpack:"path"`
	Env       string        `msgpack:"saltenv"`
	ServedBy  *origin       `msgpack:"served_by"`
	Shadows   []origin      `msgpack:"shadows"`
	RefusedBy []origin      `msgpack:"refused_by"`
	Others    []origin      `msgpack:"others"`
	Pinned    string        `msgpack:"pinned_since"`
	Trial     *bridge.Trial `msgpack:"trial"`
	RunSince  string        `msgpack:"run_since"`
}

type origin struct {
	bridge.Origin `msgpack:",inline"`
	Backend       string `msgpack:"backend"`
}

func printExplanation(s *screen, e explanation) {
	var rows [][]cell
	var warnings []string
	add := func(part cell, origins ...origin) {
		for _, o := range origins {
			rows = append(rows, append([]cell{part}, plain(cmp.Or(o.Remote, o.Backend), cmp.Or(o.Ref, "-"), short(o.Commit), cmp.Or(o.Reason, o.File))...))
			warnings = append(warnings, o.Failing)
		}
	}
	if e.ServedBy != nil {
		s.line(fmt.Sprintf("%s is served in %s.", e.Path, e.Env))
		add(cell{"serves", green}, *e.ServedBy)
	} else {
		s.line(fmt.Sprintf("%s is not served in %s.", e.Path, e.Env))
	}
	add(cell{"shadowed", yellow}, e.Shadows...)
	add(cell{"refuses", red}, e.RefusedBy...)
	add(cell{"none", dim}, e.Others...)
	s.headedTable(rows, "PART", "SOURCE", "REF", "COMMIT", "FILE OR REASON")
	if e.Pinned != "" {
		warnings = append(warnings, fmt.Sprintf("%s was pinned %s, so this may not be the newest commit", e.Env, ago(e.Pinned)))
	}
	if e.RunSince != "" {
		warnings = append(warnings, fmt.Sprintf("the minion is in a run that began %s, and keeps these commits until that ends", ago(e.RunSince)))
	}
	if e.Trial != nil {
		printTrials(s, []bridge.Trial{*e.Trial}, statusReport{}, false)
	}
	s.notes(yellow, "warning", warnings)
}
