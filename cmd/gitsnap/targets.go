package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// targetFlags are those of the salt command.
var targetFlags = []struct{ name, letter, kind, usage string }{
	{"list", "L", "list", "a list of ids with commas"},
	{"pcre", "E", "pcre", "a regular expression"},
	{"grain", "G", "grain", "a grain and a glob, as role:web*"},
	{"grain-pcre", "P", "grain_pcre", "a grain and a regular expression"},
	{"pillar", "I", "pillar", "a pillar key and a glob"},
	{"pillar-pcre", "J", "pillar_pcre", "a pillar key and a regular expression"},
	{"ipcidr", "S", "ipcidr", "an address or a subnet"},
	{"nodegroup", "N", "nodegroup", "a nodegroup"},
	{"compound", "C", "compound", "a compound expression"},
}

// addTargetFlags returns what gives the tgt_type once the flags are parsed.
func addTargetFlags(cmd *cobra.Command) func() string {
	kinds, names := map[*bool]string{}, []string{}
	for _, flag := range targetFlags {
		kinds[cmd.Flags().BoolP(flag.name, flag.letter, false, "the target is "+flag.usage)], names = flag.kind, append(names, flag.name)
	}
	cmd.MarkFlagsMutuallyExclusive(names...)
	return func() string {
		for isSet, kind := range kinds {
			if *isSet {
				return kind
			}
		}
		return "glob"
	}
}

// checkOptionalTarget keeps an unset variable in a script from standing for every minion, or every environment.
func checkOptionalTarget(cmd *cobra.Command, args []string, kind string) error {
	if env := cmd.Flags().Lookup("env"); env.Changed && hasEmpty(env.Value.String()) {
		return errors.New("env is empty. Give it a value, or leave the argument out")
	}
	if len(args) == 0 && kind != "glob" || len(args) > 0 && strings.TrimSpace(args[0]) == "" {
		return errors.New("the target is empty. Give one, such as 'web*'")
	}
	return nil
}

func (i *invocation) addEnvFlag(cmd *cobra.Command, fallback, usage string) *string {
	env := cmd.Flags().String("env", fallback, usage)
	must(cmd.RegisterFlagCompletionFunc("env", i.completing(envNames)))
	return env
}

// orNil leaves a runner's argument unset.
func orNil(text string) any {
	if text == "" {
		return nil
	}
	return text
}
