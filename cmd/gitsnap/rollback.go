package main

import (
	"crypto/rand"
	"fmt"

	"gitsnap/bridge"

	"github.com/spf13/cobra"
)

func rollbackCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("rollback ENV", "Serve what an environment had before its last update, and pin it there", "if it cannot go back",
		"gitsnap rollback base --test", "gitsnap rollback base --reason 'nginx does not start'", "gitsnap rollback base --remote states --to 9")
	flags := cmd.Flags()
	to := flags.Uint("to", 0, "go back to what update `N` of gitsnap history left")
	test := flags.Bool("test", false, "show what would move, with the paths, and change nothing")
	force := flags.Bool("force", false, "go back even to a commit that is marked bad, and clear its mark")
	actor := addReasonFlag(cmd)
	all := flags.Bool("all", false, "with --test, "+allPathsUsage)
	cmd.Args, cmd.ValidArgsFunction = operands(1, 1, "one environment"), firstOperands(1, i.completing(envNames))
	remotes := i.addRemoteFlag(cmd, "roll back only the remote with this `NAME` or URL")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		asked := bridge.Rollback{Env: operand(args, 0), Names: names(*remotes), Test: *test, Force: *force, Request: rand.Text(), Actor: *actor}
		if flags.Changed("to") {
			asked.To = new(int64(*to))
		}
		return changePins(i, bridge.OpRollback, asked, asked.Env, *all, func(env string, _ bool) string {
			return fmt.Sprintf("%s is rolled back. Push the fix, and then run: gitsnap unpin %s", env, quoted(env))
		})
	}
	return cmd
}
