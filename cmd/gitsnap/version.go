package main

import "github.com/spf13/cobra"

func versionCommand(i *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: operands(0, 0, "no argument"),
		RunE: func(*cobra.Command, []string) error { return printVersion(i.screen) },
	}
}

func printVersion(s *screen) error {
	s.line("gitsnap " + version)
	return s.err
}
