package daemontest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// Master is a client with one config.
type Master struct {
	*bridge.Client
	T          *testing.T
	log        []string
	Configured bridge.Configured
}

// Connect sends a config, which is YAML with the verbs of Sprintf.
func (s *Site) Connect(config string, args ...any) *Master {
	m := s.Configure(config, args...)
	require.Empty(s.T, m.Configured.FileserverError+m.Configured.PillarError)
	return m
}

// Encode returns a config as a shim sends it.
func Encode(t *testing.T, config string, args ...any) []byte {
	encoded, err := msgpack.Marshal(gittest.Options(t, config, args...))
	require.NoError(t, err)
	return encoded
}

// Configure is Connect for a config that may be refused.
func (s *Site) Configure(config string, args ...any) *Master {
	m := &Master{T: s.T}
	gittest.Eventually(s.T, "the daemon", func() bool {
		m.Client, _ = bridge.Dial(s.Socket)
		return m.Client != nil
	})
	s.T.Cleanup(func() { _ = m.Close() })
	m.OnLog = func(line bridge.LogLine) { m.log = append(m.log, line.Level+" "+line.Message) }
	_, err := m.Hello()
	require.NoError(s.T, err)

	m.Configured = Call[bridge.Configured](m, bridge.OpConfigure, bridge.Configure{Options: Encode(s.T, config, args...), Key: s.Key})
	return m
}

// Serve starts a daemon on an empty cache and connects to it.
func Serve(t *testing.T, config string, args ...any) *Master {
	return NewSite(t).Start().Connect(config, args...)
}

// Call fails the test on an error.
func Call[Result any](m *Master, op string, args any) Result {
	m.T.Helper()
	result, err := bridge.Call[Result](m.Client, op, args)
	require.NoError(m.T, err)
	return result
}

// Missing is what Read returns for a file that is not served.
const Missing = "<missing>"

// TryRead returns a file's first chunk.
func (m *Master) TryRead(env, path string) (string, error) {
	file, err := bridge.Call[*bridge.File](m.Client, bridge.OpFind, bridge.Find{Env: env, Path: path})
	if file == nil {
		return Missing, err
	}
	content, err := bridge.Call[[]byte](m.Client, bridge.OpRead, bridge.Read{Store: file.Store, Blob: file.Blob})
	return string(content), err
}

// Read is TryRead for a request that must succeed.
func (m *Master) Read(env, path string) string {
	m.T.Helper()
	content, err := m.TryRead(env, path)
	require.NoError(m.T, err)
	return content
}

// Refusal returns why an environment is not served.
func (m *Master) Refusal(env string) string {
	m.T.Helper()
	_, err := bridge.Call[bridge.Listing](m.Client, bridge.OpList, bridge.List{Env: env})
	refused := &bridge.RefusedError{}
	require.ErrorAs(m.T, err, &refused)
	return refused.Message
}

// Envs lists the environments.
func (m *Master) Envs() []string { return Call[[]string](m, bridge.OpEnvs, bridge.Envs{}) }

// UpdateAll fetches every remote.
func (m *Master) UpdateAll() bridge.Report[bridge.Outcome] {
	m.T.Helper()
	return Call[bridge.Report[bridge.Outcome]](m, bridge.OpUpdate, bridge.Update{Fileserver: true, Pillar: true})
}

// Update is for a config with one entry in gitfs_remotes.
func (m *Master) Update() bridge.Outcome {
	m.T.Helper()
	return Only(m.T, m.UpdateAll().Fileserver)
}

// Status is for a config with one entry in gitfs_remotes.
func (m *Master) Status() bridge.Status {
	m.T.Helper()
	return Only(m.T, Call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil).Fileserver)
}

// Only returns the one value of a map.
func Only[T any](t *testing.T, values map[string]T) (value T) {
	t.Helper()
	require.Len(t, values, 1)
	for _, value = range values {
		break
	}
	return value
}

// Logged returns the log lines so far that contain text.
func (m *Master) Logged(text string) []string {
	Call[bool](m, bridge.OpPing, nil)
	return slices.DeleteFunc(slices.Clone(m.log), func(line string) bool { return !strings.Contains(line, text) })
}

// LastError fails the test if Status has none.
func (m *Master) LastError() string {
	m.T.Helper()
	fault := m.Status().LastError
	require.NotNil(m.T, fault)
	return *fault
}

// BothHalves serves one repository as files and as pillar.
const BothHalves = "{gitfs_remotes: [%[1]q], ext_pillar: [[%[1]q]], gitfs_update_interval: 3600, git_pillar_update_interval: 3600}"

// PillarDir returns the first root of base's pillar.
func (m *Master) PillarDir() string {
	m.T.Helper()
	return Call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0].Roots[0].Path
}

// Report is the whole status.
func (m *Master) Report() bridge.Report[bridge.Status] {
	return Call[bridge.Report[bridge.Status]](m, bridge.OpStatus, nil)
}

// Failure returns why a request fails.
func (m *Master) Failure(op string, args any) string {
	m.T.Helper()
	_, err := bridge.Call[any](m.Client, op, args)
	require.Error(m.T, err)
	return err.Error()
}

// AwaitContent waits until base serves a file with this content.
func (m *Master) AwaitContent(path, content string) {
	m.T.Helper()
	gittest.Eventually(m.T, path+" to be "+content, func() bool { return m.Read("base", path) == content })
}

// Findings returns one line for each.
func (m *Master) Findings(args bridge.Doctor) (all []string) {
	for _, f := range Call[[]bridge.Finding](m, bridge.OpDoctor, args) {
		assert.NotEmpty(m.T, f.Fix, f.Problem)
		all = append(all, fmt.Sprintf("%s %s: %s %v %s", f.Level, f.Check, f.Problem, f.Items, f.Fix))
	}
	return all
}

// ByDefault has one remote, and no option for LFS.
const ByDefault = "gitsnap_poll: false\ngitfs_remotes: [%[1]q]\n"

// FileRefusal returns why one file is not served.
func (m *Master) FileRefusal(env, path string) string {
	m.T.Helper()
	return m.Failure(bridge.OpFind, bridge.Find{Env: env, Path: path})
}

// Allowing has one remote, and a file of allowed signers.
const Allowing = "gitsnap_poll: false\ngitsnap_allowed_signers: %[2]q\ngitfs_remotes: [%[1]q]\n"

// WithDependencies has one remote with submodules and LFS.
const WithDependencies = "gitsnap_submodules: true\ngitsnap_lfs: true\ngitfs_update_interval: 3600\ngit_pillar_update_interval: 3600\ngitfs_remotes: [%[1]q]\n"

// Check is for a cache with one store.
func (m *Master) Check() (result, findings string) {
	m.T.Helper()
	checked := Call[bridge.Checked](m, bridge.OpCheck, nil)
	found := Only(m.T, checked.Stores)
	return checked.Result, strings.Join(append(found.Repaired, found.Damaged...), "\n")
}
