package main

import (
	"cmp"
	"flag"
	"fmt"

	"gitsnap/bridge"
)

var explainCommand = command{
	name: "explain", operands: "PATH", summary: "Show which commit serves a file, or why none does",
	exitCode: "if a minion would not get the file",
	examples: []string{"gitsnap explain salt://nginx/init.sls", "gitsnap explain top.sls --env dev"},
	define: func(flags *flag.FlagSet) action {
		env := flags.String("env", "base", "the `ENV` to look in, if not base")
		flags.StringVar(env, "saltenv", *env, "")
		return func(i *invocation, paths []string) error {
			if len(paths) != 1 {
				return i.misuse("it takes one path, and any environment as --env")
			}
			return ask(i, map[string]any{"path": paths[0], "saltenv": *env}, printExplanation)
		}
	},
}

// explanation is bridge.Explanation with the other backends, which the runner adds.
type explanation struct {
	Path      string   `msgpack:"path"`
	Env       string   `msgpack:"saltenv"`
	ServedBy  *origin  `msgpack:"served_by"`
	Shadows   []origin `msgpack:"shadows"`
	RefusedBy []origin `msgpack:"refused_by"`
	Others    []origin `msgpack:"others"`
	Pinned    string   `msgpack:"pinned_since"`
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
	s.notes(yellow, "warning", warnings)
}
