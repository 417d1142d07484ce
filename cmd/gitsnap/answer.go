package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/vmihailenco/msgpack/v5"
)

// ask calls the verb's runner function, and shows the answer.
func ask[Answer any](i *invocation, cmd *cobra.Command, arguments map[string]any, render func(*screen, Answer)) error {
	encoded, err := callRunner(cmd.Context(), newProgress(os.Stderr), i.configDir, cmd.Name(), arguments)
	if err != nil {
		return err
	}
	return show(i, encoded, render)
}

// show prints an answer as JSON or for people, and fails if its retcode says so.
func show[Answer any](i *invocation, encoded []byte, render func(*screen, Answer)) error {
	var answer Answer
	var whole map[string]any
	var ending struct {
		Errors  []string `msgpack:"errors"`
		Retcode int      `msgpack:"retcode"`
		// Warnings are strings, but for doctor's, which are findings that it renders itself.
		Warnings []any `msgpack:"warnings"`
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
		for _, key := range []string{"errors", "warnings", "retcode", "success"} {
			delete(whole, key)
		}
		// An answer that is only errors has no table.
		if len(ending.Errors) == 0 || len(whole) > 0 {
			render(i.screen, answer)
		}
		for _, warning := range ending.Warnings {
			if message, isText := warning.(string); isText {
				i.note(yellow, "warning", message)
			}
		}
		for _, message := range ending.Errors {
			i.note(red, "error", message)
		}
		if i.conclusion != "" {
			i.section(i.conclusion)
		}
	}
	if i.err == nil && ending.Retcode != 0 {
		return errReported
	}
	return i.err
}
