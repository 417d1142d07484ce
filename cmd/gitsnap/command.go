package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

// command is a verb for people. It has the name, the answer and the exit code of a runner function.
type command struct {
	name, operands, summary, exitCode string
	examples                          []string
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
	flags.BoolVar(&i.asJSON, "json", false, "print what salt-run gitsnap."+c.name+" returns")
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

// ask calls the command's runner function, and shows the answer.
func ask[Answer any](i *invocation, arguments map[string]any, render func(*screen, Answer)) error {
	encoded, err := callRunner(i.configDir, i.function, arguments)
	if err != nil {
		return err
	}
	return show(i, encoded, render)
}

func show[Answer any](i *invocation, encoded []byte, render func(*screen, Answer)) error {
	var answer Answer
	var whole map[string]any
	var ending struct {
		Errors  []string `msgpack:"errors"`
		Retcode int      `msgpack:"retcode"`
	}
	err := errors.Join(msgpack.Unmarshal(encoded, &answer), msgpack.Unmarshal(encoded, &whole), msgpack.Unmarshal(encoded, &ending))
	if err != nil {
		return fmt.Errorf("cannot read the runner's answer: %w. Check that this command and Salt use one install of gitsnap", err)
	}
	if i.asJSON {
		encoder := json.NewEncoder(i.screen)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(whole) // the screen keeps the error
	} else {
		for _, key := range []string{"errors", "retcode", "success"} {
			delete(whole, key)
		}
		// An answer that is only errors has no table.
		if len(ending.Errors) == 0 || len(whole) > 0 {
			render(i.screen, answer)
		}
		for _, message := range ending.Errors {
			i.note(red, "error", message)
		}
	}
	if i.err == nil && ending.Retcode != 0 {
		return errReported
	}
	return i.err
}
