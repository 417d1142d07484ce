package main

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
)

// salt stands in for Salt's Python and for the daemon that it names. Both note what they were asked, and always give one answer.
type salt struct {
	python string
	answer any

	mu       sync.Mutex
	requests []string
	// deaths is how many more requests get no answer.
	deaths int
}

func newSalt(t *testing.T, answer any) *salt {
	s := newPython(t, `printf '%s|%s|%s' "$4" "$5" "$6" >"$0.asked"; cat "$0.daemon" ${5:+"$0.answer"} >&3`)
	s.answer = answer
	socket, err := bridge.Listen(s.python + ".sock")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() { _ = errors.Join(bridge.Serve(conn, s), conn.Close()) }()
		}
	}()
	for name, value := range map[string]any{"daemon": map[string]any{"socket": s.python + ".sock", "options": map[string]any{}}, "answer": answer} {
		encoded, err := msgpack.Marshal(map[string]any{name: value})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(s.python+"."+name, encoded, 0o600))
	}
	return s
}

func newPython(t *testing.T, script string) *salt {
	python := filepath.Join(t.TempDir(), "python")
	require.NoError(t, os.WriteFile(python, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	t.Setenv("GITSNAP_PYTHON", python)
	t.Setenv("SALT_CONFIG_DIR", t.TempDir()) // so that no real master is found
	return &salt{python: python}
}

func (s *salt) DrainLog(string) []bridge.LogLine { return nil }

func (s *salt) Handle(request bridge.Request) (any, error) {
	if slices.Contains([]string{bridge.OpHello, bridge.OpConfigure, bridge.OpProgress}, request.Op) {
		return nil, nil
	}
	return bridge.Dispatch(request, func(args map[string]any) (any, error) {
		maps.DeleteFunc(args, func(_ string, value any) bool { return value == nil || value == "" })
		encoded, err := json.Marshal(args)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, request.Op+" "+string(encoded))
		if s.deaths > 0 {
			s.deaths--
			return nil, bridge.ErrHangUp
		}
		return s.answer, err
	})
}

// run takes "" for an empty argument.
func (s *salt) run(line string) (string, error) {
	_ = os.Remove(s.python + ".asked")
	s.requests = nil
	args := strings.Fields(line)
	for n, arg := range args {
		args[n] = strings.Trim(arg, `"`)
	}
	var out strings.Builder
	err := run(args, &screen{out: &out})
	return out.String(), err
}

// asked has Python's arguments and then the daemon's requests. It is empty if the last run called neither.
func (s *salt) asked() string {
	text, _ := os.ReadFile(s.python + ".asked")
	return string(text) + strings.Join(s.requests, "\n")
}
