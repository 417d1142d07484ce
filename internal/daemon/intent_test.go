package daemon_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// These tests delete the cache or change the config under a pin, a lock or a last good commit.

func TestARollbackOutlastsTheCache(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"", "gitfs_depth: 2\ngit_pillar_depth: 2\ngitfs_ref_types: [branch]"} {
		f := newFleet(collectingSite(t), options)
		f.push("s2", "p2")
		f.rollback()
		f.push("s-later", "p-later")

		f.wipe()
		require.Equal(t, "s1 p1", f.serves())

		// The new store keeps it, as the old one did.
		forcePush(f.states, "master", files{"f": "s3"})
		f.site.compact(f.master, f.states, f.pillar)
		f.restart()
		f.site.awaitCollection()
		require.Equal(t, "s1 p1", f.serves())

		f.wipe()
		assert.Contains(t, f.refusal("base"), "the remote no longer has it")
		assert.Equal(t, []string{"base"}, f.status().Refuses)
		f.pin(head(f.states))
		assert.Equal(t, "s3 p1", f.serves())
	}
}

func TestAPinsSubmodulesAreFetchedAgainAfterTheCacheIsDeleted(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	old, _ := forge.Add("old.git", files{"f": "old"})
	next, _ := forge.Add("next.git", files{"f": "next"})
	repo, url := forge.Add("states.git", files{"top.sls": ""})
	repo.Link("master", at("sub", "../old.git", head(old)))
	site := newSite(t).start()
	site.connect(withParts, url).pin()
	repo.Link("master", at("sub", "../next.git", head(next)))

	site.stop()
	remove(t, filepath.Join(site.CacheDir, "stores"))
	require.NoError(t, os.Rename(old.Path, old.Path+".away"))
	m := site.start().connect(withParts, url)
	assert.Contains(t, m.refusal("base"), "which cannot be served")

	require.NoError(t, os.Rename(old.Path+".away", old.Path))
	m.update()
	assert.Equal(t, "old", m.read("base", "sub/f"))
}

func TestALockOutlastsOptionsAndTheCache(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	require.Len(t, call[bridge.Locks](f.master, bridge.OpLock, bridge.Lock{}).Done, 1)
	held := f.push("p2", "s2")

	for _, change := range []func(){func() { f.reconfigure("gitsnap_max_file_size: 2GiB") }, f.wipe, func() { f.reconfigure("gitsnap_validate: exit 0") }} {
		change()
		assert.True(t, f.update().Locked)
		require.Equal(t, "s1 p2", f.serves())
		assert.Equal(t, missing, f.read(held, "f"))
	}

	require.Len(t, call[bridge.Locks](f.master, bridge.OpUnlock, bridge.Lock{}).Done, 1)
	assert.Equal(t, "s2 p2", f.serves())
}

func TestLastGoodCommitsOutlastOptionsWhileTheRemoteIsDown(t *testing.T) {
	t.Parallel()
	const config = "gitsnap_validate: 'grep -qv bad f'\ngitfs_insecure_auth: true\ngitfs_remotes: [%q]\n%s"
	repo, site := gittest.NewRepo(t, files{"f": "1"}), newSite(t).start()
	server, authority := repo.Serve(httptest.NewServer), filepath.Join(t.TempDir(), "ca.pem")
	m := site.connect(config, server.URL, "")
	m.update()
	for _, version := range []string{"2", "bad"} {
		forcePush(repo, "master", files{"f": version})
		m.update()
	}
	server.Use(gittest.Answer(500, ""))

	for _, options := range []string{
		"gitsnap_max_file_size: 2GiB", "gitfs_user: ann\ngitfs_password: hunter2", "gitfs_proxy: " + freeAddress(t), "gitsnap_ca_file: " + authority,
		"gitsnap_max_entries: 999", "",
	} {
		site.restart()
		m = site.connect(config, server.URL, options)
		require.Equal(t, "2", m.read("base", "f"), options)
	}
	m.rollback()
	assert.Equal(t, "1", m.read("base", "f"))

	server.Use(nil)
	repo.Commit("master", files{"f": "3"})
	m.unpin()
	assert.Equal(t, "3", m.read("base", "f"))
}

func TestNewKeysCheckWhatWasServedAgain(t *testing.T) {
	t.Parallel()
	repo, key := signedRepo(t)
	site := newSite(t).start()
	m := site.connect(allowing, repo.Path, allow(t, key))
	m.update()
	repo.Commit("master", files{"f": "unsigned"})
	m.update()

	site.restart()
	assert.Equal(t, "signed", site.connect(allowing, repo.Path, allow(t, key)).read("base", "f"))
	site.restart()
	assert.Contains(t, site.connect(allowing, repo.Path, allow(t, gittest.NewSSHKey(t))).refusal("base"), "has nothing to serve")
}

func TestARaisedLimitLetsARefusedCommitThrough(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "gitsnap_max_file_size: 1KiB")
	f.states.Commit("master", files{"f": "s2", "large": noise(4096)})
	require.Equal(t, bridge.Failed, f.update().Result)

	f.reconfigure("")

	assert.Equal(t, "s2 p1", f.serves())
}

func TestAPinFollowsARemoteToItsMirror(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.states.Commit("dev", files{"f": "dev1"})
	f.push("s2")
	f.rollback()
	call[bridge.Locks](f.master, bridge.OpLock, bridge.Lock{})
	f.states.Commit("dev", files{"f": "dev2"})
	moved := filepath.Join(t.TempDir(), "mirror.git")
	require.NoError(t, os.Rename(f.states.Path, moved))
	f.states.Path = moved

	f.restart()

	assert.Equal(t, "s1 p1", f.serves())
	assert.Equal(t, "dev1", f.read("dev", "f"))
	assert.Empty(t, f.report().Pins["base"].NotHeld)
	call[bridge.Locks](f.master, bridge.OpUnlock, bridge.Lock{Pattern: moved})
	assert.Equal(t, "dev2", f.read("dev", "f"))
	assert.Contains(t, f.failure(bridge.OpUnpin, unpinBase), "still at the bad commit")
}

func TestHealthFailsWhileAPinRefusesMinions(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	f := newFleet(newSite(t).besideMaster(), "gitsnap_metrics_listen: "+address)
	f.pin()
	lost := f.states.Path
	f.states = gittest.NewRepo(t, files{"f": "unrelated"})
	f.states.Commit("dev", files{"f": "dev"})

	f.restart()

	assert.Contains(t, f.refusal("base"), lost)
	f.awaitListener("metrics", bridge.StateOK, "")
	status, _ := ask(http.MethodGet, "http://"+address+"/healthz", "", nil)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	_, metrics := ask(http.MethodGet, "http://"+address+"/metrics", "", nil)
	assert.Contains(t, metrics, `gitsnap_remote_unavailable{kind="fileserver",remote="`+f.states.Path+`"} 1`)

	f.pin(head(f.states))
	assert.Equal(t, "unrelated p1", f.serves())
	status, _ = ask(http.MethodGet, "http://"+address+"/healthz", "", nil)
	assert.Equal(t, http.StatusOK, status)
}

func TestARemoteThatIsAddedWhilePinnedGetsNoFalseAdvice(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	f.push("s2")
	added := gittest.NewRepo(t, nil)
	added.Commit("dev", files{"g": ""})
	f.site.restart()
	m := f.site.connect("gitfs_remotes: [%q, %q]", f.states.Path, added.Path)
	m.pin()
	added.Commit("master", files{"g": ""})
	m.updateAll()

	assert.Empty(t, m.report().Fileserver[added.Path].Warning)
}

func TestANewValidateTakesNothingAway(t *testing.T) {
	t.Parallel()
	const fails = "gitsnap_validate: 'echo hunter2; false'"
	f := newFleet(newSite(t), "")
	f.push("s2", "p2")

	f.reconfigure(fails)
	require.Equal(t, "s2 p2", f.serves())
	assert.Equal(t, bridge.StateFailing, f.status().State)
	assert.Equal(t, "hunter2", f.status().ValidateOutput["master"])
	unserved := f.push("s3")
	assert.NotContains(t, f.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{unserved}}), "hunter2")
	f.rollback()
	require.Equal(t, "s1 p1", f.serves())

	f.reconfigure(fails + " # changed\ngitsnap_max_entries: 999")
	assert.Equal(t, "s1 p1", f.serves())
	assert.Contains(t, f.lastError(), "still serves "+f.states.Git("rev-parse", "--short=7", "master~2"))
	assert.Empty(t, f.logged("hunter2"))
}

func TestANewValidateIsLoudAboutALockedCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "")
	call[bridge.Locks](f.master, bridge.OpLock, bridge.Lock{})
	f.push("s2")

	f.reconfigure("gitsnap_validate: grep -qv s1 f")

	assert.Equal(t, "s1 p1", f.serves())
	assert.Contains(t, f.lastError(), "validate failed")
	assert.Empty(t, f.status().Checking)
}

func TestANewValidateKeepsACommitThatTheConfigNames(t *testing.T) {
	t.Parallel()
	const config = "gitfs_remotes: [%q]\ngitfs_base: '%s'\n%s"
	repo, site := gittest.NewRepo(t, files{"f": "1"}), newSite(t).start()
	named := head(repo)
	repo.Commit("master", files{"f": "2"})
	site.connect(config, repo.Path, named, "").timeline()
	site.restart()

	m := site.connect(config, repo.Path, named, "gitsnap_validate: exit 1")

	assert.Equal(t, "1", m.read("base", "f"))
	assert.Contains(t, m.lastError(), "validate failed")
}

func TestPurgeForgetsWhatAnEarlierConfigKept(t *testing.T) {
	t.Parallel()
	const secret = "password: hunter2"
	f := newFleet(collectingSite(t), "gitsnap_max_file_size: 2GiB")
	f.states.Commit("x", files{"f": secret})
	f.updateAll()
	f.reconfigure("gitfs_saltenv: [qa: [ref: x]]")
	require.Equal(t, secret, f.read("qa", "f"))
	f.reconfigure("")
	f.states.Git("branch", "-D", "x")

	purged := call[bridge.Purged](f.master, bridge.OpPurgeHistory, nil)

	assert.Empty(t, append(purged.Errors, purged.Held...))
	gittest.Eventually(t, "the secret to go", func() bool { return !f.site.hasInCache(f.states, secret) })
}

func TestCommandsActOnWhatTheRunningMasterServes(t *testing.T) {
	t.Parallel()
	const config = "gitsnap_poll: false\ngitfs_insecure_auth: true\ngitfs_remotes: [%q]\ngitfs_user: %s\ngitfs_password: hunter2"
	repo, site := gittest.NewRepo(t, files{"f": "1"}), listeningSite(t)
	server := repo.Serve(httptest.NewServer)
	running := site.connect(config, server.URL, "old")
	running.update()
	server.Use(gittest.RequireLogin("new", "hunter2"))
	pushed := repo.Commit("master", files{"f": "2"})

	shell := site.connect(config, server.URL, "new")

	served, _ := shell.deploy(bridge.Update{Commit: pushed, Timeout: 0.01})
	assert.Empty(t, served)
	assert.Equal(t, bridge.StateFailing, shell.status().State)
	assert.Contains(t, shell.findings(bridge.Doctor{})[0], "authentication failed")
	assert.Contains(t, shell.configured.Differs, "in gitfs_user.")
	assert.Empty(t, running.configured.Differs)
}
