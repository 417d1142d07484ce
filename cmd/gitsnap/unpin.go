package main

import (
	"crypto/rand"
	"fmt"

	"gitsnap/bridge"

	"github.com/spf13/cobra"
)

func unpinCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("unpin ENV", "Let a pinned or rolled-back environment follow its refs again",
		"if that is refused, as it is while a ref is at a bad commit",
		"gitsnap unpin base", "gitsnap unpin base --force --reason 'the commit was not at fault'")
	force := cmd.Flags().Bool("force", false, "serve even commits that are marked bad, and clear their marks")
	actor := addReasonFlag(cmd)
	cmd.Args, cmd.ValidArgsFunction = operands(1, 1, "one environment"), firstOperands(1, i.completing(pinnedNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		asked := bridge.Unpin{Env: operand(args, 0), Force: *force, Request: rand.Text(), Actor: *actor}
		return changePins(i, bridge.OpUnpin, asked, asked.Env, false, func(env string, isPinned bool) string {
			if isPinned {
				return fmt.Sprintf("%s is still pinned. To lift the pin above too, run: gitsnap unpin %s", env, quoted(env))
			}
			return env + " now follows its refs."
		})
	}
	return cmd
}
