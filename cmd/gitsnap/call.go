package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
	"gitsnap/internal/launch"
)

// maxAttempts is how many daemons may die under one command.
const maxAttempts = 8

// target is a daemon, and the config that it is to act on. Without Options, that is the running master's.
type target struct {
	Socket           string `msgpack:"socket"`
	bridge.Configure `msgpack:",inline"`
	// hasNoConfig is for a check of a bare cache.
	hasNoConfig bool
}

// open returns a connection that ends with ctx, and a warning if the config file is not what the master runs on.
func (t target) open(ctx context.Context, onLog func(bridge.LogLine)) (client *bridge.Client, differs string, err error) {
	if client, err = bridge.Dial(t.Socket); err != nil {
		return nil, "", err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	client.OnLog = onLog
	var configured bridge.Configured
	switch _, err = client.Hello(); {
	case err != nil || t.hasNoConfig:
	case t.Options == nil:
		_, err = bridge.Call[bool](client, bridge.OpAttach, nil)
	default:
		configured, err = bridge.Call[bridge.Configured](client, bridge.OpConfigure, t.Configure)
	}
	return client, configured.Differs, err
}

// findDaemon starts Salt's Python only if there is a config to read: no master is running, or its file was edited.
func (i *invocation) findDaemon(ctx context.Context, progress *progress) (target, error) {
	if socket := launch.Unedited(i.confFile(), version); socket != "" {
		return target{Socket: socket}, nil
	}
	said, err := callPython(ctx, progress, runnerBootstrap, i.configDir)
	if err != nil {
		return target{}, err
	}
	if len(said.Errors) > 0 {
		return target{}, &bridge.RefusedError{Message: said.Errors[0]}
	}
	return *said.Daemon, nil
}

// confFile is spelt as the master's daemon has it. It is empty if only Salt can tell.
func (i *invocation) confFile() string {
	if i.configDir == "" && os.Getenv("SALT_MASTER_CONFIG") != "" {
		return ""
	}
	dir, err := filepath.Abs(cmp.Or(i.configDir, os.Getenv("SALT_CONFIG_DIR"), "/etc/salt"))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "master")
}

// call returns the answer as the runner would, a refusal too. It asks again if the daemon dies.
func (i *invocation) call(ctx context.Context, progress *progress, op string, args any) (answer map[string]any, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var logged []string
	var differs string
	stop := progress.start(ctx)
	for range maxAttempts {
		var daemon target
		if daemon, err = i.find(ctx, progress); err != nil {
			break
		}
		progress.follow(daemon)
		var client *bridge.Client
		client, differs, err = daemon.open(ctx, func(line bridge.LogLine) {
			if line.Level == "WARN" || line.Level == "ERROR" {
				logged = append(logged, "gitsnap: "+line.Message)
			}
		})
		if err == nil {
			answer, err = bridge.Call[map[string]any](client, op, args)
		}
		if _, isRefused := errors.AsType[*bridge.RefusedError](err); isRefused || err == nil || ctx.Err() != nil {
			break
		}
		err = fmt.Errorf("the %s call to the daemon failed: %w", op, err)
	}
	stop()
	if _, isRefused := errors.AsType[*bridge.RefusedError](err); isRefused {
		answer, err = failure(err), nil
	}
	if err == nil && differs != "" {
		warnings, _ := answer["warnings"].([]any)
		answer["warnings"] = append(warnings, differs)
	}
	progress.log(logged, answer)
	return answer, err
}

func failure(err error) map[string]any {
	return map[string]any{"errors": []string{err.Error()}, "retcode": 1}
}

// convert reads an answer into a type.
func convert(answer map[string]any, into any) error {
	encoded, err := msgpack.Marshal(answer)
	if err = errors.Join(err, msgpack.Unmarshal(encoded, into)); err != nil {
		return fmt.Errorf("cannot read the answer: %w. Check that this command and Salt use one install of gitsnap", err)
	}
	return nil
}
