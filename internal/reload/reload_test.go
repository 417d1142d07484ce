package reload_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
	"gitsnap/internal/reload"
)

const both = "gitsnap_poll: false\ngitfs_remotes: [%[1]q]\next_pillar: [[%[1]q]]\n"

// master started on the repository old, in which f is "old". That of next is "next.".
type master struct {
	*daemontest.Master
	site      *daemontest.Site
	old, next *gittest.Repo
}

func start(t *testing.T, site *daemontest.Site) *master {
	m := &master{site: site.BesideMaster(), old: gittest.NewRepo(t, gittest.Files{"f": "old"}), next: gittest.NewRepo(t, gittest.Files{"f": "next."})}
	site.Start()
	m.connect()
	require.Equal(t, "old old", m.serves())
	return m
}

func started(t *testing.T) *master {
	t.Parallel()
	return start(t, daemontest.NewSite(t))
}

// connect sends what a worker does for as long as it lives.
func (m *master) connect() {
	m.Master = m.site.Connect(both, m.old.Path)
	m.site.Relay(bridge.Watch{CannotAsk: true, Salt: map[string]any{"a": 1}}, both, m.old.Path)
}

func (m *master) restartDaemon() {
	m.site.Restart()
	m.connect()
}

func (m *master) serves() string {
	m.T.Helper()
	return m.Read("base", "f") + " " + gittest.Content(m.T, m.PillarDir(), "f")
}

func (m *master) request(config string, args ...any) bridge.Reload {
	return bridge.Reload{Options: daemontest.Encode(m.T, config, args...), Actor: bridge.Actor{Who: "ann"}}
}

func (m *master) reload(config string, args ...any) reload.Report {
	m.T.Helper()
	report := daemontest.Call[reload.Report](m.Master, bridge.OpReload, m.request(config, args...))
	require.True(m.T, report.Reloaded, report)
	return report
}

func TestEveryWorkerIsServedTheNewConfigAtOnce(t *testing.T) {
	m := started(t)
	idle := m.site.Connect(both, m.old.Path)
	ticket := idle.Ask("web1", "f", daemontest.HashOnly).Ticket
	require.FileExists(t, ticket.Log)

	report := m.reload(both, m.next.Path)

	assert.Equal(t, []string{"ext_pillar", "gitfs_remotes"}, report.Options)
	assert.Equal(t, bridge.Reloaded{Result: bridge.Added, Changes: map[string]bridge.Change{"base": {New: m.next.Head()}}}, report.Fileserver[m.next.Path])
	assert.Equal(t, bridge.Removed, report.Pillar["master "+m.old.Path].Result)
	assert.NoFileExists(t, ticket.Log, "no worker may repeat an answer")
	assert.Equal(t, "next. next.", m.serves())
	assert.Equal(t, "next.", idle.Read("base", "f"))
	assert.Equal(t, "next.", m.site.Connect(both, m.old.Path).Read("base", "f"), "a worker that Salt has started anew")
	assert.Contains(t, m.Report().Fileserver, m.next.Path)
}

func TestATestShowsTheChangesAndMakesNone(t *testing.T) {
	m := started(t)
	commit := m.old.Commit("release", gittest.Files{"f": "release"})
	asked := m.request(both+"gitfs_base: release", m.old.Path)
	asked.Test = true

	report := daemontest.Call[reload.Report](m.Master, bridge.OpReload, asked)

	change := report.Fileserver[m.old.Path]
	assert.Equal(t, []any{0, false, bridge.Changed, []string{"base"}}, []any{report.Retcode, report.Reloaded, change.Result, change.Options})
	assert.Equal(t, bridge.Change{Old: m.old.Head(), New: commit}, change.Changes["base"])
	assert.Equal(t, bridge.Unchanged, daemontest.Only(t, report.Pillar).Result)
	assert.Equal(t, "old old", m.serves())
}

func TestAnyFaultChangesNothing(t *testing.T) {
	m := started(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	pillar := "gitsnap_poll: false\next_pillar: [[%[1]q]]\n"
	for config, wanted := range map[string]string{
		pillar + "gitfs_remotes: [%[1]q, /mistyped]":                           "remote /mistyped",
		pillar + "gitfs_remotes: [%[1]q, /mistyped: [optional: true]]":         "remote /mistyped",
		pillar + "gitfs_remotes: [%[1]q: [rot: salt]]":                         `Did you mean \"root\"`,
		pillar + "gitfs_remotes: [%[1]q: [root: slat]]":                        `root \"slat\" is not a directory`,
		pillar + "gitfs_remotes: [%[1]q: [saltenv: [dev: [ref: dve]]]]":        `no branch or tag \"dve\"`,
		pillar + "gitfs_remote: [%[1]q]":                                       "gitfs_remotes is empty",
		both + "gitfs_base: mian":                                              `no branch or tag \"mian\"`,
		both + "git_pillar_branch: mian":                                       `no branch or tag \"mian\"`,
		both + "git_pillar_root: pilar":                                        `root \"pilar\" is not a directory`,
		both + "gitsnap_validate: /bin/false":                                  "has nothing to serve",
		both + "gitsnap_metrics_listen: nowhere:x":                             "gitsnap_metrics_listen",
		both + "gitsnap_metrics_listen: " + taken.Addr().String():              "cannot listen on",
		both + "fileserver_backend: [roots]":                                   "no longer names gitsnap",
		"gitfs_remotes: [%[1]q]\next_pillar: [[%[1]q], ['master %[1]s']]":      "a new gitsnap block, which a reload cannot bring about. Restart",
		"gitfs_remotes: [%[1]q]":                                               "has lost a gitsnap block",
		both + "gitsnap_webhook_listen: 127.0.0.1:1\ngitsnap_webhook_secret: ": "webhook",
	} {
		report, err := bridge.Call[reload.Report](m.Client, bridge.OpReload, m.request(config, m.next.Path))

		assert.True(t, err != nil || report.Retcode == 1 && !report.Reloaded, config)
		assert.Contains(t, fmt.Sprintf("%#v %v", report, err), wanted, config)
		require.Equal(t, "old old", m.serves(), config)
	}
}

func TestARemoteThatIsDownBarsNoReloadOfAnother(t *testing.T) {
	m := started(t)
	require.NoError(t, os.RemoveAll(m.old.Path))
	require.Equal(t, 1, m.UpdateAll().Retcode)

	m.reload("gitsnap_poll: false\ngitfs_remotes: [%[2]q, %[1]q]\next_pillar: [[%[1]q]]", m.old.Path, m.next.Path)

	assert.Equal(t, "next. old", m.serves())
}

func TestARunAndADownloadEndOnTheConfigThatTheyBeganWith(t *testing.T) {
	m := started(t)
	m.Publish("first", "state.apply", "web1")
	m.Begin()
	m.Size("f")
	m.Ask("web2", "f", daemontest.HashOnly)
	ofRun := func() string {
		renders := daemontest.Call[[]bridge.Render](m.Master, bridge.OpPillar, bridge.Pillar{Caller: daemontest.As(bridge.StepPillar)})
		return string(m.Ask("web1", "f", 0).Chunk) + " " + gittest.Content(t, renders[0].Roots[0].Path, "f")
	}

	m.reload(both, m.next.Path)
	assert.Equal(t, "old old", ofRun())
	assert.Equal(t, "old", string(m.Ask("web2", "f", 0).Chunk))
	m.reload(both+"gitfs_mountpoint: elsewhere", m.old.Path)
	m.restartDaemon()
	assert.Equal(t, "old old", ofRun())

	m.Tell(bridge.Heard{Kind: bridge.HeardReturned, Minion: "web1", Job: bridge.Job{JID: "first", Funs: []string{"state.apply"}}})
	assert.EqualValues(t, 3, m.Size("elsewhere/f"))
}

func TestARollbackStaysWhenItsRemoteMovesToAMirror(t *testing.T) {
	m := started(t)
	m.old.Commit("master", gittest.Files{"f": "bad"})
	m.UpdateAll()
	m.Rollback()
	mirror := filepath.Join(t.TempDir(), "mirror.git")
	m.old.Git("clone", "--quiet", "--mirror", m.old.Path, mirror)

	stranger := daemontest.Call[reload.Report](m.Master, bridge.OpReload, m.request(both, m.next.Path))
	assert.Contains(t, stranger.Fileserver[m.next.Path].Error, `environment "base" is pinned`)
	assert.Equal(t, "old old", m.serves())

	m.reload(both, mirror)
	assert.Equal(t, "old old", m.serves())
	assert.Contains(t, m.Report().Pins["base"].Fileserver, mirror)
}

func TestAReloadOutlastsTheDaemonAndTheCacheWithNoSecretOnDisk(t *testing.T) {
	m := started(t)
	server := m.next.Serve(httptest.NewServer)
	server.Use(gittest.RequireLogin("ann", "hunter2hunter2"))
	m.reload(both, strings.Replace(server.URL, "://", "://ann:hunter2hunter2@", 1))

	m.restartDaemon()
	assert.Equal(t, "next. next.", m.serves())
	m.site.Stop()
	require.NoError(t, filepath.WalkDir(filepath.Dir(m.site.CacheDir), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		assert.False(t, bytes.Contains(content, []byte("hunter2")), path)
		return err
	}))
	require.NoError(t, os.RemoveAll(m.site.CacheDir))
	require.NoError(t, os.Mkdir(m.site.CacheDir, 0o700))
	m.site.Start()
	m.connect()
	assert.Equal(t, "next. next.", m.serves())
}

func TestAReloadThatCannotBeReadBackIsARefusal(t *testing.T) {
	m := started(t)
	m.reload(both, m.next.Path)
	key := m.site.Key

	m.site.Key = "another"
	m.site.Restart()
	stranger := m.site.Configure(both, m.old.Path)
	assert.Contains(t, stranger.Refusal("base"), "the config of the last reload is lost (no process of the master has sent its key)")
	m.site.Key = key
	m.connect()
	assert.Equal(t, "next.", stranger.Read("base", "f"))

	file := filepath.Join(m.site.Identity.PinsDir, "reload.json")
	content := gittest.Content(t, file)
	lose := func() {
		m.site.Stop()
		gittest.Remove(t, file)
		m.Master = m.site.Start().Configure(both, m.old.Path)
		assert.Contains(t, m.Refusal("base"), "reload.json was deleted). Run salt-run gitsnap.reload")
	}
	lose()
	require.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	assert.Equal(t, "next. next.", m.serves())
	assert.Zero(t, m.Report().Retcode)

	lose()
	assert.Equal(t, 1, m.Report().Retcode)
	m.site.Relay(bridge.Watch{Salt: map[string]any{"a": 1}}, both, m.old.Path)
	m.reload(both, m.old.Path)
	assert.Equal(t, "old old", m.serves())
}

func TestARestartedMasterServesItsFile(t *testing.T) {
	m := started(t)
	m.reload(both, m.next.Path)

	m.site.Stop()
	m.site.Identity.MasterPID = os.Getppid()
	m.site.Start()
	m.connect()

	assert.Equal(t, "old old", m.serves())
	assert.NoFileExists(t, filepath.Join(m.site.Identity.PinsDir, "reload.json"))
}

func TestAMinionsOwnEntriesAreJudgedByTheNewConfig(t *testing.T) {
	m := started(t)
	url := m.next.Serve(httptest.NewServer).URL
	isDataOnly := func(run string) bool {
		own := m.site.Connect(both+"on_demand: [%[2]q]\nrun: %[3]s", m.old.Path, url, run)
		return daemontest.Call[[]bridge.Render](own, bridge.OpPillar, bridge.Pillar{})[0].DataOnly
	}
	require.True(t, isDataOnly("a"))

	m.reload(both+"gitsnap_on_demand_trust: [%[2]q]", m.old.Path, url)

	assert.False(t, isDataOnly("b"))
}

func TestARemovedRemoteIsLetGo(t *testing.T) {
	t.Parallel()
	site := daemontest.CollectingSite(t)
	site.Retention.Store = 0
	m := start(t, site)
	site.Connect(both, m.old.Path).Envs() // and is then idle
	require.Len(t, site.Glob("manifest.json"), 1)

	m.reload(both, m.next.Path)
	daemontest.Call[bridge.Purged](m.Master, bridge.OpPurgeHistory, nil)

	gittest.Eventually(t, "the old store to go", func() bool { return len(site.Glob("manifest.json")) == 1 })
	assert.Equal(t, "next. next.", m.serves())
}

func TestAnInterruptedReloadChangesNothing(t *testing.T) {
	m := started(t)
	server, caller := m.next.Serve(httptest.NewServer), m.site.Connect(both, m.old.Path)
	var isAsked, hasLeft atomic.Bool
	server.Use(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		isAsked.Store(true)
		<-r.Context().Done()
		hasLeft.Store(true)
	})
	asked := m.request(both, server.URL)
	go func() { _, _ = bridge.Call[reload.Report](caller.Client, bridge.OpReload, asked) }()
	gittest.Eventually(t, "the fetch", isAsked.Load)
	assert.Equal(t, "old old", m.serves(), "no request waits for it")

	require.NoError(t, caller.Close())

	gittest.Eventually(t, "the fetch to end", hasLeft.Load)
	assert.Equal(t, "old old", m.serves())
	m.reload(both, m.next.Path)
}
