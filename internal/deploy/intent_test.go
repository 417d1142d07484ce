package deploy_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

// These tests delete the cache or change the config under a pin, a lock or a last good commit.

func TestARollbackOutlastsTheCache(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"", "gitfs_depth: 2\ngit_pillar_depth: 2\ngitfs_ref_types: [branch]"} {
		f := daemontest.NewFleet(daemontest.CollectingSite(t), options)
		f.Push("s2", "p2")
		f.Rollback()
		f.Push("s-later", "p-later")

		f.Wipe()
		require.Equal(t, "s1 p1", f.Serves())

		// The new store keeps it, as the old one did.
		f.States.ForcePush("master", gittest.Files{"f": "s3"})
		f.Site.Compact(f.Master, f.States, f.Pillar)
		f.Restart()
		f.Site.AwaitCollection()
		require.Equal(t, "s1 p1", f.Serves())

		f.Wipe()
		assert.Contains(t, f.Refusal("base"), "the remote no longer has it")
		assert.Equal(t, []string{"base"}, f.Status().Refuses)
		f.Pin(f.States.Head())
		assert.Equal(t, "s3 p1", f.Serves())
	}
}

func TestAPinsSubmodulesAreFetchedAgainAfterTheCacheIsDeleted(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	old, _ := forge.Add("old.git", gittest.Files{"f": "old"})
	next, _ := forge.Add("next.git", gittest.Files{"f": "next"})
	repo, url := forge.Add("states.git", gittest.Files{"top.sls": ""})
	repo.Link("master", gittest.At("sub", "../old.git", old.Head()))
	site := daemontest.NewSite(t).Start()
	site.Connect(daemontest.WithDependencies, url).Pin()
	repo.Link("master", gittest.At("sub", "../next.git", next.Head()))

	site.Stop()
	gittest.Remove(t, filepath.Join(site.CacheDir, "stores"))
	require.NoError(t, os.Rename(old.Path, old.Path+".away"))
	m := site.Start().Connect(daemontest.WithDependencies, url)
	assert.Contains(t, m.Refusal("base"), "which cannot be served")

	require.NoError(t, os.Rename(old.Path+".away", old.Path))
	m.Update()
	assert.Equal(t, "old", m.Read("base", "sub/f"))
}

func TestALockOutlastsOptionsAndTheCache(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	require.Len(t, daemontest.Call[bridge.Locks](f.Master, bridge.OpLock, bridge.Lock{}).Done, 1)
	held := f.Push("p2", "s2")

	for _, change := range []func(){func() { f.Reconfigure("gitsnap_max_file_size: 2GiB") }, f.Wipe, func() { f.Reconfigure("gitsnap_validate: exit 0") }} {
		change()
		assert.True(t, f.Update().Locked)
		require.Equal(t, "s1 p2", f.Serves())
		assert.Equal(t, daemontest.Missing, f.Read(held, "f"))
	}

	require.Len(t, daemontest.Call[bridge.Locks](f.Master, bridge.OpUnlock, bridge.Lock{}).Done, 1)
	assert.Equal(t, "s2 p2", f.Serves())
}

func TestLastGoodCommitsOutlastOptionsWhileTheRemoteIsDown(t *testing.T) {
	t.Parallel()
	const config = "gitsnap_validate: 'grep -qv bad f'\ngitfs_insecure_auth: true\ngitfs_remotes: [%q]\n%s"
	repo, site := gittest.NewRepo(t, gittest.Files{"f": "1"}), daemontest.NewSite(t).Start()
	server, authority := repo.Serve(httptest.NewServer), filepath.Join(t.TempDir(), "ca.pem")
	m := site.Connect(config, server.URL, "")
	m.Update()
	for _, version := range []string{"2", "bad"} {
		repo.ForcePush("master", gittest.Files{"f": version})
		m.Update()
	}
	server.Use(gittest.Answer(500, ""))

	for _, options := range []string{
		"gitsnap_max_file_size: 2GiB", "gitfs_user: ann\ngitfs_password: hunter2", "gitfs_proxy: " + daemontest.FreeAddress(t), "gitsnap_ca_file: " + authority,
		"gitsnap_max_entries: 999", "",
	} {
		site.Restart()
		m = site.Connect(config, server.URL, options)
		require.Equal(t, "2", m.Read("base", "f"), options)
	}
	m.Rollback()
	assert.Equal(t, "1", m.Read("base", "f"))

	server.Use(nil)
	repo.Commit("master", gittest.Files{"f": "3"})
	m.Unpin()
	assert.Equal(t, "3", m.Read("base", "f"))
}

func TestNewKeysCheckWhatWasServedAgain(t *testing.T) {
	t.Parallel()
	repo, key := gittest.SignedRepo(t)
	site := daemontest.NewSite(t).Start()
	m := site.Connect(daemontest.Allowing, repo.Path, gittest.Allow(t, key))
	m.Update()
	repo.Commit("master", gittest.Files{"f": "unsigned"})
	m.Update()

	site.Restart()
	assert.Equal(t, "signed", site.Connect(daemontest.Allowing, repo.Path, gittest.Allow(t, key)).Read("base", "f"))
	site.Restart()
	assert.Contains(t, site.Connect(daemontest.Allowing, repo.Path, gittest.Allow(t, gittest.NewSSHKey(t))).Refusal("base"), "has nothing to serve")
}

func TestARaisedLimitLetsARefusedCommitThrough(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "gitsnap_max_file_size: 1KiB")
	f.States.Commit("master", gittest.Files{"f": "s2", "large": gittest.Noise(4096)})
	require.Equal(t, bridge.Failed, f.Update().Result)

	f.Reconfigure("")

	assert.Equal(t, "s2 p1", f.Serves())
}

func TestAPinFollowsARemoteToItsMirror(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	f.States.Commit("dev", gittest.Files{"f": "dev1"})
	f.Push("s2")
	f.Rollback()
	daemontest.Call[bridge.Locks](f.Master, bridge.OpLock, bridge.Lock{})
	f.States.Commit("dev", gittest.Files{"f": "dev2"})
	moved := filepath.Join(t.TempDir(), "mirror.git")
	require.NoError(t, os.Rename(f.States.Path, moved))
	f.States.Path = moved

	f.Restart()

	assert.Equal(t, "s1 p1", f.Serves())
	assert.Equal(t, "dev1", f.Read("dev", "f"))
	assert.Empty(t, f.Report().Pins["base"].NotHeld)
	daemontest.Call[bridge.Locks](f.Master, bridge.OpUnlock, bridge.Lock{Pattern: moved})
	assert.Equal(t, "dev2", f.Read("dev", "f"))
	assert.Contains(t, f.Failure(bridge.OpUnpin, unpinBase), "still at the bad commit")
}

func TestHealthFailsWhileAPinRefusesMinions(t *testing.T) {
	t.Parallel()
	address := daemontest.FreeAddress(t)
	f := daemontest.NewFleet(daemontest.NewSite(t).BesideMaster(), "gitsnap_metrics_listen: "+address)
	f.Pin()
	lost := f.States.Path
	f.States = gittest.NewRepo(t, gittest.Files{"f": "unrelated"})
	f.States.Commit("dev", gittest.Files{"f": "dev"})

	f.Restart()

	assert.Contains(t, f.Refusal("base"), lost)
	f.AwaitListener("metrics", bridge.StateOK, "")
	status, _ := daemontest.AskHTTP(http.MethodGet, "http://"+address+"/healthz", "", nil)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	_, metrics := daemontest.AskHTTP(http.MethodGet, "http://"+address+"/metrics", "", nil)
	assert.Contains(t, metrics, `gitsnap_remote_unavailable{kind="fileserver",remote="`+f.States.Path+`"} 1`)

	f.Pin(f.States.Head())
	assert.Equal(t, "unrelated p1", f.Serves())
	status, _ = daemontest.AskHTTP(http.MethodGet, "http://"+address+"/healthz", "", nil)
	assert.Equal(t, http.StatusOK, status)
}

func TestARemoteThatIsAddedWhilePinnedGetsNoFalseAdvice(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	f.Push("s2")
	added := gittest.NewRepo(t, nil)
	added.Commit("dev", gittest.Files{"g": ""})
	f.Site.Restart()
	m := f.Site.Connect("gitfs_remotes: [%q, %q]", f.States.Path, added.Path)
	m.Pin()
	added.Commit("master", gittest.Files{"g": ""})
	m.UpdateAll()

	assert.Empty(t, m.Report().Fileserver[added.Path].Warning)
}

func TestANewValidateTakesNothingAway(t *testing.T) {
	t.Parallel()
	const fails = "gitsnap_validate: 'echo hunter2; false'"
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	f.Push("s2", "p2")

	f.Reconfigure(fails)
	require.Equal(t, "s2 p2", f.Serves())
	assert.Equal(t, bridge.StateFailing, f.Status().State)
	assert.Equal(t, "hunter2", f.Status().ValidateOutput["master"])
	unserved := f.Push("s3")
	assert.NotContains(t, f.Failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{unserved}}), "hunter2")
	f.Rollback()
	require.Equal(t, "s1 p1", f.Serves())

	f.Reconfigure(fails + " # changed\ngitsnap_max_entries: 999")
	assert.Equal(t, "s1 p1", f.Serves())
	assert.Contains(t, f.LastError(), "still serves "+f.States.Git("rev-parse", "--short=7", "master~2"))
	assert.Empty(t, f.Logged("hunter2"))
}

func TestANewValidateIsLoudAboutALockedCommit(t *testing.T) {
	t.Parallel()
	f := daemontest.NewFleet(daemontest.NewSite(t), "")
	daemontest.Call[bridge.Locks](f.Master, bridge.OpLock, bridge.Lock{})
	f.Push("s2")

	f.Reconfigure("gitsnap_validate: grep -qv s1 f")

	assert.Equal(t, "s1 p1", f.Serves())
	assert.Contains(t, f.LastError(), "validate failed")
	assert.Empty(t, f.Status().Checking)
}

func TestANewValidateKeepsACommitThatTheConfigNames(t *testing.T) {
	t.Parallel()
	const config = "gitfs_remotes: [%q]\ngitfs_base: '%s'\n%s"
	repo, site := gittest.NewRepo(t, gittest.Files{"f": "1"}), daemontest.NewSite(t).Start()
	named := repo.Head()
	repo.Commit("master", gittest.Files{"f": "2"})
	timeline(site.Connect(config, repo.Path, named, ""))
	site.Restart()

	m := site.Connect(config, repo.Path, named, "gitsnap_validate: exit 1")

	assert.Equal(t, "1", m.Read("base", "f"))
	assert.Contains(t, m.LastError(), "validate failed")
}

func TestPurgeForgetsWhatAnEarlierConfigKept(t *testing.T) {
	t.Parallel()
	const secret = "password: hunter2"
	f := daemontest.NewFleet(daemontest.CollectingSite(t), "gitsnap_max_file_size: 2GiB")
	f.States.Commit("x", gittest.Files{"f": secret})
	f.UpdateAll()
	f.Reconfigure("gitfs_saltenv: [qa: [ref: x]]")
	require.Equal(t, secret, f.Read("qa", "f"))
	f.Reconfigure("")
	f.States.Git("branch", "-D", "x")

	purged := daemontest.Call[bridge.Purged](f.Master, bridge.OpPurgeHistory, nil)

	assert.Empty(t, append(purged.Errors, purged.Held...))
	gittest.Eventually(t, "the secret to go", func() bool { return !f.Site.HasInCache(f.States, secret) })
}

func TestCommandsActOnWhatTheRunningMasterServes(t *testing.T) {
	t.Parallel()
	const config = "gitsnap_poll: false\ngitfs_insecure_auth: true\ngitfs_remotes: [%q]\ngitfs_user: %s\ngitfs_password: hunter2"
	repo, site := gittest.NewRepo(t, gittest.Files{"f": "1"}), daemontest.ListeningSite(t)
	server := repo.Serve(httptest.NewServer)
	running := site.Connect(config, server.URL, "old")
	running.Update()
	server.Use(gittest.RequireLogin("new", "hunter2"))
	pushed := repo.Commit("master", gittest.Files{"f": "2"})

	shell := site.Connect(config, server.URL, "new")

	served, _ := shell.Deploy(bridge.Update{Commit: pushed, Timeout: 0.01})
	assert.Empty(t, served)
	assert.Equal(t, bridge.StateFailing, shell.Status().State)
	assert.Contains(t, shell.Findings(bridge.Doctor{})[0], "authentication failed")
	assert.Contains(t, shell.Configured.Differs, "in gitfs_user.")
	assert.Empty(t, running.Configured.Differs)
}
