package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
)

// command is a verb for people. Most have the name, the answer and the exit code of a runner function.
type command struct {
	name, operands, summary, exitCode string
	examples                          []string
	isNoRunner                        bool
	// define adds the command's own flags, and returns what to do once they are parsed.
	define func(*flag.FlagSet) action
}

type action func(i *invocation, operands []string) error

// invocation is one run of a command.
type invocation struct {
	*screen
	function, configDir string
	asJSON              bool
}

func (c command) execute(args []string, out *screen) error {
	i := &invocation{screen: out, function: c.name}
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&i.configDir, "config-dir", "", "the `DIR` of the master's config, as for salt-run")
	flags.StringVar(&i.configDir, "c", "", "")
	if !c.isNoRunner {
		flags.BoolVar(&i.asJSON, "json", false, "print what salt-run gitsnap."+c.name+" returns")
	}
	act := c.define(flags)

	operands, err := parseAnywhere(flags, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		c.printHelp(out, flags)
		return nil
	case err != nil:
		return i.misuse("%s", strings.Replace(err.Error(), "flag provided but not defined: -", "there is no flag --", 1))
	case c.operands == "" && len(operands) > 0:
		return i.misuse("it takes no argument %q", operands[0])
	}
	return act(i, operands)
}

func (i *invocation) misuse(format string, args ...any) error {
	return usageError{fmt.Errorf("gitsnap %s: %s. See gitsnap %[1]s --help", i.function, fmt.Sprintf(format, args...))}
}

// parseAnywhere takes flags after operands too.
func parseAnywhere(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return operands, err
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

func (c command) printHelp(out *screen, flags *flag.FlagSet) {
	out.line(c.summary + ".")
	out.line("The exit code is 1 " + c.exitCode + ".")
	out.section("Usage:")
	out.line(strings.TrimRight("  gitsnap "+c.name+" [FLAGS] "+c.operands, " "))
	out.section("Flags:")
	var rows [][]cell
	flags.VisitAll(func(f *flag.Flag) {
		value, usage := flag.UnquoteUsage(f)
		name := strings.Replace("--"+f.Name, "--config-dir", "-c, --config-dir", 1)
		if usage != "" {
			rows = append(rows, plain("  "+name+" "+value, usage))
		}
	})
	out.table(rows)
	out.section("Examples:")
	for _, example := range c.examples {
		out.line("  " + example)
	}
}
