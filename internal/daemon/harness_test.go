package daemon_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
	"gitsnap/internal/daemon"
	"gitsnap/internal/gittest"
	"gitsnap/internal/worker"
)

// killNextWorker is a variable that names a file. The worker that finds the file removes it and dies.
const killNextWorker = "GITSNAP_TEST_KILL_NEXT_WORKER"

// TestMain lets the test binary stand in for gitsnap as a worker, and as a daemon that can be killed.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == worker.Verb:
		if os.Remove(os.Getenv(killNextWorker)) == nil {
			fmt.Fprintln(os.Stderr, "out of luck")
			return
		}
		worker.Serve()
	case len(os.Args) > 2 && os.Args[1] == "daemon":
		options := optionsIn(os.Args[2])
		options.CollectEvery = 20 * time.Millisecond // so that kills land in collections too
		options.Retention.Store = time.Hour          // or the store would go before a slow test has connected
		if err := daemon.Run(context.Background(), options); err != nil {
			panic(err)
		}
	default:
		m.Run()
	}
}

func optionsIn(dir string) daemon.Options {
	return daemon.Options{
		Identity: bridge.Identity{PinsDir: filepath.Join(dir, "pins", "own")},
		CacheDir: filepath.Join(dir, "cache"), Socket: filepath.Join(dir, "socket"), WorkerSocketDir: dir,
		IdleExit: time.Hour, ColdWait: time.Minute, CollectEvery: time.Hour, RelayWait: time.Minute, AnswerWait: time.Minute,
	}
}

// site is a cache and the daemon on it.
type site struct {
	daemon.Options
	t      *testing.T
	cancel context.CancelFunc
	exited chan struct{}
}

func newSite(t *testing.T) *site {
	dir, err := os.MkdirTemp("/tmp", "gitsnap") // t.TempDir is too long for a worker's socket
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	s := &site{Options: optionsIn(dir), t: t}
	require.NoError(t, os.Mkdir(s.CacheDir, 0o700))
	return s
}

func (s *site) start() *site {
	ctx, cancel := context.WithCancel(context.Background())
	exited := make(chan struct{})
	s.cancel, s.exited = cancel, exited
	go func() {
		defer close(exited)
		if err := daemon.Run(ctx, s.Options); err != nil {
			s.t.Error(err)
		}
	}()
	s.t.Cleanup(s.stop)
	return s
}

func (s *site) stop() {
	s.cancel()
	<-s.exited
}

func (s *site) restart() {
	s.stop()
	s.start()
}

// glob matches paths inside each store.
func (s *site) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(s.CacheDir, "stores", "*", pattern))
	require.NoError(s.t, err)
	return paths
}

// master is a client with one config.
type master struct {
	*bridge.Client
	t          *testing.T
	log        []string
	configured bridge.Configured
}

func (s *site) connect(config string, args ...any) *master {
	m := &master{t: s.t}
	gittest.Eventually(s.t, "the daemon", func() bool {
		m.Client, _ = bridge.Dial(s.Socket)
		return m.Client != nil
	})
	s.t.Cleanup(func() { _ = m.Close() })
	m.OnLog = func(line bridge.LogLine) { m.log = append(m.log, line.Level+" "+line.Message) }
	_, err := m.Hello()
	require.NoError(s.t, err)

	var encoded strings.Builder
	require.NoError(s.t, msgpack.NewEncoder(&encoded).SetSortMapKeys(true).Encode(gittest.Options(s.t, config, args...)))
	m.configured = call[bridge.Configured](m, bridge.OpConfigure, bridge.Configure{Options: []byte(encoded.String())})
	require.Empty(s.t, m.configured.FileserverError+m.configured.PillarError)
	return m
}

// serve starts a daemon on an empty cache and connects to it.
func serve(t *testing.T, config string, args ...any) *master {
	return newSite(t).start().connect(config, args...)
}

func call[Result any](m *master, op string, args any) Result {
	m.t.Helper()
	result, err := bridge.Call[Result](m.Client, op, args)
	require.NoError(m.t, err)
	return result
}

const missing = "<missing>"

func (m *master) tryRead(env, path string) (string, error) {
	file, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, bridge.Find{Env: env, Path: path})
	if file == nil {
		return missing, err
	}
	content, err := bridge.Call[[]byte](m.Client, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})
	return string(content), err
}

func (m *master) read(env, path string) string {
	m.t.Helper()
	content, err := m.tryRead(env, path)
	require.NoError(m.t, err)
	return content
}

// refusal returns why an environment is not served.
func (m *master) refusal(env string) string {
	m.t.Helper()
	_, err := bridge.Call[bridge.Listing](m.Client, bridge.OpList, bridge.List{Env: env})
	refused := &bridge.RefusedError{}
	require.ErrorAs(m.t, err, &refused)
	return refused.Message
}

func (m *master) envs() []string { return call[[]string](m, bridge.OpEnvs, bridge.Envs{}) }

func (m *master) updateAll() bridge.Report[bridge.Outcome] {
	m.t.Helper()
	return call[bridge.Report[bridge.Outcome]](m, bridge.OpUpdate, bridge.Update{Fileserver: true, Pillar: true})
}

// update is for a config with one entry in gitfs_remotes.
func (m *master) update() bridge.Outcome {
	m.t.Helper()
	return only(m.t, m.updateAll().Fileserver)
}

func (m *master) status() bridge.Status {
	m.t.Helper()
	return only(m.t, call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Fileserver)
}

func only[T any](t *testing.T, values map[string]T) (value T) {
	t.Helper()
	require.Len(t, values, 1)
	for _, value = range values {
		break
	}
	return value
}

// logged returns the log lines so far that contain text.
func (m *master) logged(text string) []string {
	call[bool](m, bridge.OpPing, nil)
	return slices.DeleteFunc(slices.Clone(m.log), func(line string) bool { return !strings.Contains(line, text) })
}

func (m *master) lastError() string {
	m.t.Helper()
	fault := m.status().LastError
	require.NotNil(m.t, fault)
	return *fault
}
