package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gitsnap/bridge"
)

func tryCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("try REF TARGET", "Serve a branch, tag or commit to some minions in the place of an environment", "if it cannot be served to them",
		"gitsnap try fix-nginx web1", "gitsnap try fix-nginx -G role:web --ttl 2d --reason 'second wave'", "gitsnap try 3f2a91c -L web1,web2 --env prod")
	env := i.addEnvFlag(cmd, "base", "the `ENV` whose place it takes")
	ttl := cmd.Flags().String("ttl", "4h", "the `TIME` after which the trial ends, such as 45m or 2d")
	actor, target := addReasonFlag(cmd), addTargetFlags(cmd)
	cmd.Args, cmd.ValidArgsFunction = operands(2, 2, "a ref and a target"), firstOperands(1, i.completing(envNames))
	remotes := i.addRemoteFlag(cmd, "try it only in the remote with this `NAME` or URL")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		asked := map[string]any{"ref": args[0], "tgt": args[1], "tgt_type": target(), "env": *env, "ttl": *ttl, "reason": actor.Reason, "remote": *remotes}
		return askRunner(i, "try", asked, func(s *screen, report differenceReport) {
			printDifferences(s, report, false)
			printTrials(s, report.Trials, statusReport{}, false)
			if len(report.Minions) > 0 {
				s.conclusion = fmt.Sprintf("%s now served %s as %s. No state has run. To end that, run: gitsnap untry",
					someMinions(report.Minions, "is", "are"), args[0], *env)
			}
		})
	}
	return cmd
}

func untryCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("untry [TARGET]", "End the trials of some minions, or of all", "if the target matches no minion",
		"gitsnap untry", "gitsnap untry 'web*' --env base --reason 'it is merged'")
	env := i.addEnvFlag(cmd, "", "end only the trials in this `ENV`")
	actor, target := addReasonFlag(cmd), addTargetFlags(cmd)
	cmd.Args = operands(0, 1, "one target at most")
	render := func(s *screen, report differenceReport) {
		printTrials(s, report.Trials, statusReport{}, false)
		if len(report.Minions) > 0 {
			s.conclusion = someMinions(report.Minions, "has", "have") + " left a trial. What its states changed stays until you run them again."
		}
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := checkOptionalTarget(cmd, args, target()); err != nil {
			return refuse(i, err.Error())
		}
		if len(args) == 0 {
			return ask(i, bridge.OpUntry, bridge.Untry{Env: strings.TrimSpace(*env), Actor: *actor}, render)
		}
		return askRunner(i, "untry", map[string]any{"tgt": args[0], "tgt_type": target(), "env": orNil(*env), "reason": actor.Reason}, render)
	}
	return cmd
}

// someMinions is the start of a sentence.
func someMinions(ids []string, verb, pluralVerb string) string {
	if len(ids) == 1 {
		return ids[0] + " " + verb
	}
	return fmt.Sprintf("%d minions %s", len(ids), pluralVerb)
}

// printTrials takes the order of the remotes from status.
func printTrials(s *screen, trials []bridge.Trial, status statusReport, all bool) {
	var rows [][]cell
	var warnings, faults []string
	for _, trial := range trials {
		lead := append(styled(yellow, trial.Ref), plain(trial.Env, timeLeft(trial.Until), strconv.Itoa(len(trial.Minions)))...)
		for e, tried := range inConfigOrder(trial.Entries(), status) {
			rows, lead = append(rows, slices.Concat(lead, plain(e.Label, e.Kind, short(tried.Commit)))), make([]cell, len(lead))
			if faults = append(faults, tried.Error); tried.Warning != "" {
				warnings = append(warnings, fmt.Sprintf("the trial of %s keeps its last commit: %s", trial.Ref, tried.Warning))
			}
		}
	}
	s.headedTable(rows, "TRYING", "AS", "ENDS IN", "MINIONS", "REMOTE", "KIND", "COMMIT")
	for _, trial := range trials {
		s.note(yellow, trial.Ref, fmt.Sprintf("on %s, begun %s", nameList(trial.Minions, maxRows, all), signature(trial.Signed)))
	}
	s.notes(yellow, "warning", warnings)
	s.notes(red, "error", faults)
}

// timeLeft takes a time in RFC 3339.
func timeLeft(text string) string {
	then, _ := time.Parse(time.RFC3339, text) // the daemon wrote it
	return span(time.Until(then), time.Duration.Round)
}
