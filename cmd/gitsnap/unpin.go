package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func unpinCommand(i *invocation) *cobra.Command {
	cmd := i.runnerVerb("unpin ENV", "Let a pinned or rolled-back environment follow its refs again",
		"if that is refused, as it is while a ref is at a bad commit",
		"gitsnap unpin base", "gitsnap unpin base --force --reason 'the commit was not at fault'")
	cmd.Flags().Bool("force", false, "serve even commits that are marked bad, and clear their marks")
	cmd.Flags().String("reason", "", reasonUsage)
	cmd.Args, cmd.ValidArgsFunction = operands(1, 1, "one environment"), firstOperands(1, i.completing(pinnedNames))
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return changePins(i, cmd, args[0], given(cmd, "force", "reason"), false, func(env string, isPinned bool) string {
			if isPinned {
				return fmt.Sprintf("%s is still pinned. To lift the pin above too, run: gitsnap unpin %s", env, quoted(env))
			}
			return env + " now follows its refs."
		})
	}
	return cmd
}
