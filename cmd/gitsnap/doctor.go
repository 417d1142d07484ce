package main

import (
	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

func doctorCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("doctor", "List what is wrong or surprising, each with its fix", "if there is a fault",
		"gitsnap doctor", "gitsnap doctor -c /tmp/edited-config")
	cmd.RunE = func(*cobra.Command, []string) error {
		return askRunner(i, "doctor", map[string]any{}, printDiagnosis)
	}
	return cmd
}

type diagnosis struct {
	Faults   []bridge.Finding `msgpack:"faults"`
	Warnings []bridge.Finding `msgpack:"warnings"`
	Summary  string           `msgpack:"summary"`
}

func printDiagnosis(s *screen, d diagnosis) {
	list := func(colour style, level string, findings []bridge.Finding) {
		for _, finding := range findings {
			s.note(colour, level+" ("+finding.Check+")", finding.Problem)
			for _, item := range finding.Items {
				s.line("  - " + item)
			}
			s.line("  " + finding.Fix)
		}
	}
	list(red, bridge.LevelFault, d.Faults)
	list(yellow, bridge.LevelWarning, d.Warnings)
	s.section(d.Summary)
}
