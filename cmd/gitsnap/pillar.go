package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func profileCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("profile MINION", "Compile a minion's pillar, and list the slowest files", "if the pillar has errors",
		"gitsnap profile web1", "gitsnap profile web1 --env dev --limit 30")
	env := i.addEnvFlag(cmd, "", "the minion's pillarenv, if it sets one, as `ENV`")
	limit := cmd.Flags().Int("limit", 10, "list this `NUMBER` of files")
	cmd.Args = operands(1, 1, "one minion's id")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return askRunner(i, "profile", map[string]any{"minion": args[0], "pillarenv": *env, "limit": *limit}, printProfile)
	}
	return cmd
}

// source is a file or a module that gives pillar. Outside gitsnap it has no Remote.
type source struct {
	Remote    string `msgpack:"remote"`
	Ref       string `msgpack:"ref"`
	Commit    string `msgpack:"commit"`
	File      string `msgpack:"file"`
	ExtPillar string `msgpack:"ext_pillar"`
}

func (o source) cells() []cell {
	if o.Remote == "" && o.File != "" {
		o.Remote = "pillar_roots"
	}
	return plain(cmp.Or(o.File, "ext_pillar "+o.ExtPillar), cmp.Or(o.Remote, "-"), cmp.Or(o.Ref, "-"), short(o.Commit))
}

type times struct {
	Again float64 `msgpack:"ms"`
	First float64 `msgpack:"first_ms"`
}

type profile struct {
	Minion  string `msgpack:"minion"`
	Total   times  `msgpack:"total"`
	Outside times  `msgpack:"outside_sources"`
	Sources int    `msgpack:"sources"`
	Slowest []struct {
		source  `msgpack:",inline"`
		times   `msgpack:",inline"`
		Renders int `msgpack:"renders"`
	} `msgpack:"slowest"`
}

func printProfile(s *screen, p profile) {
	s.line(fmt.Sprintf("The pillar of %s takes %.0f ms, and %.0f ms the first time.", p.Minion, p.Total.Again, p.Total.First))
	s.line(fmt.Sprintf("Its files and modules, %d in all, take %.0f ms. Most of the rest is Salt's loaders.", p.Sources, p.Total.Again-p.Outside.Again))
	var rows [][]cell
	for _, item := range p.Slowest {
		figures := plain(fmt.Sprintf("%.1f", item.Again), fmt.Sprintf("%.1f", item.First), strconv.Itoa(item.Renders))
		rows = append(rows, append(figures, item.cells()...))
	}
	s.headedTable(rows, "MS", "FIRST", "RENDERS", "FILE", "SOURCE", "REF", "COMMIT")
}

type keyExplanation struct {
	Key          string   `msgpack:"pillar"`
	Minion       string   `msgpack:"minion"`
	IsSet        bool     `msgpack:"is_set"`
	SetBy        []source `msgpack:"set_by"`
	RemovedBy    []source `msgpack:"removed_by"`
	Overrides    []source `msgpack:"overrides"`
	ChangedLater bool     `msgpack:"changed_later"`
}

func printKeyExplanation(s *screen, e keyExplanation) {
	if e.IsSet {
		s.line(fmt.Sprintf("%s is in the pillar of %s.", e.Key, e.Minion))
	} else {
		s.line(fmt.Sprintf("%s is not in the pillar of %s.", e.Key, e.Minion))
	}
	var rows [][]cell
	add := func(part cell, sources []source) {
		for _, o := range sources {
			rows = append(rows, append([]cell{part}, o.cells()...))
		}
	}
	add(cell{"sets", green}, e.SetBy)
	add(cell{"removes", red}, e.RemovedBy)
	add(cell{"overridden", yellow}, e.Overrides)
	s.headedTable(rows, "PART", "FILE", "SOURCE", "REF", "COMMIT")
	if e.ChangedLater {
		s.note(yellow, "note", "it is changed after the merge, as by decrypt_pillar or an ext_pillar that edits pillar in place")
	}
}
