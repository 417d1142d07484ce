package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
)

// ask has the daemon do an operation, and shows the answer.
func ask[Answer any](i *invocation, op string, args any, render func(*screen, Answer)) error {
	answer, err := i.call(context.Background(), newProgress(os.Stderr), op, args)
	if err != nil {
		return err
	}
	return show(i, answer, render)
}

// askRunner is for a verb that also needs Salt's other backends or its loader.
func askRunner[Answer any](i *invocation, function string, arguments map[string]any, render func(*screen, Answer)) error {
	encoded, _ := json.Marshal(arguments) // strings, numbers and booleans cannot fail
	var answer map[string]any
	if err := awaitPython(&answer, runnerBootstrap, i.configDir, function, string(encoded)); err != nil {
		return err
	}
	return show(i, answer, render)
}

// refuse shows a bad argument as the runner would.
func refuse(i *invocation, message string) error {
	return show(i, failure(errors.New(message)), func(*screen, struct{}) {})
}

// show prints an answer as JSON or for people, and fails if its retcode says so.
func show[Answer any](i *invocation, whole map[string]any, render func(*screen, Answer)) error {
	var ending struct {
		Errors  []string `msgpack:"errors"`
		Retcode int      `msgpack:"retcode"`
		// Warnings are strings, but for doctor's, which are findings that it renders itself.
		Warnings []any `msgpack:"warnings"`
	}
	if err := convert(map[string]any{"errors": whole["errors"], "retcode": whole["retcode"], "warnings": whole["warnings"]}, &ending); err != nil {
		return err
	}
	if ending.Retcode != 0 {
		whole["success"] = false
	}
	if i.asJSON {
		encoder := json.NewEncoder(i.screen)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(whole) // the screen keeps the error
	} else {
		var answer Answer
		if err := convert(whole, &answer); err != nil {
			return err
		}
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
