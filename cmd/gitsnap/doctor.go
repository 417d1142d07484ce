package main

import (
	"flag"

	"gitsnap/bridge"
)

var doctorCommand = command{
	name: "doctor", summary: "List what is wrong or surprising, each with its fix",
	exitCode: "if there is a fault",
	examples: []string{"gitsnap doctor", "gitsnap doctor -c /tmp/edited-config"},
	define: func(*flag.FlagSet) action {
		return func(i *invocation, _ []string) error { return ask(i, nil, printDiagnosis) }
	},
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
