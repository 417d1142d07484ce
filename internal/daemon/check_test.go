package daemon_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

const bothHalves = "{gitfs_remotes: [%[1]q], ext_pillar: [[%[1]q]], gitfs_update_interval: 3600, git_pillar_update_interval: 3600}"

func (m *master) check() (result, findings string) {
	m.t.Helper()
	checked := call[bridge.Checked](m, bridge.OpCheck, nil)
	found := only(m.t, checked.Stores)
	return checked.Result, strings.Join(append(found.Repaired, found.Damaged...), "\n")
}

func (m *master) pillarDir() string {
	m.t.Helper()
	return call[[]bridge.Render](m, bridge.OpPillar, bridge.Pillar{})[0].Roots[0].Path
}

func content(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

// rot flips one bit and keeps the size and the time, as a failing disk does.
func rot(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		data := []byte(content(t, path))
		data[len(data)/2] ^= 1
		overwrite(t, string(data), path)
		require.NoError(t, os.Chmod(path, info.Mode()))
		require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	}
}

func remove(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		require.NoError(t, os.RemoveAll(path))
	}
}

func truncate(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		data := content(t, path)
		overwrite(t, data[:len(data)/2], path)
	}
}

func TestCheckFindsAndRepairsEachKindOfDamage(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"dir/f": "right", "__pycache__/committed": "x"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect(bothHalves, server.URL)
	m.update()
	require.NoError(t, os.WriteFile(filepath.Join(m.pillarDir(), "__pycache__", "rendered.pyc"), nil, 0o600))
	result, findings := m.check()
	require.Equal(t, bridge.Clean, result, findings)

	for pattern, finding := range map[string]string{
		"manifest.json": "manifest.json", "packs/*.idx": "the index of pack", "packs/*.pack": "pack ",
		"objects/*/*": "the extracted file", "pillar/*/dir/f": "the pillar directory",
	} {
		for _, harm := range []func(*testing.T, ...string){rot, truncate, remove} {
			if server.Use(gittest.Answer(500, "")); pattern == "packs/*.pack" {
				server.Use(nil) // nothing else needs the remote
			}
			harm(t, site.glob(pattern)...)
			isMerelyNotExtracted := len(site.glob("objects/*/*")) == 0

			result, findings := m.check()

			if !isMerelyNotExtracted {
				assert.Equal(t, bridge.Repaired, result, pattern)
				assert.Contains(t, findings, finding)
			}
			assert.Equal(t, "right", m.read("base", "dir/f"))
			assert.Equal(t, "right", content(t, m.pillarDir(), "dir/f"))
			result, findings = m.check()
			require.Equal(t, bridge.Clean, result, findings)
		}
	}
}

func TestWhatIsSoundStaysServedUntilTheRemoteCanRepairTheRest(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"old": "old", "extracted": "extracted"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect("gitfs_remotes: [%q]", server.URL) // for pillar, an update would extract every file
	m.read("base", "extracted")
	first := site.glob("packs/*")
	repo.Commit("master", files{"new": "new"})
	m.update()
	server.Use(gittest.Answer(500, ""))

	truncate(t, first...)
	site.restart()
	m = site.connect(bothHalves, server.URL)

	assert.Equal(t, []string{"new", "extracted"}, []string{m.read("base", "new"), m.read("base", "extracted")})
	_, err := m.tryRead("base", "old")
	require.ErrorContains(t, err, "the cache is damaged")
	assert.ErrorContains(t, err, "and fetching it again failed: the server answered HTTP 500")
	result, findings := m.check()
	assert.Equal(t, bridge.Damaged, result)
	assert.Contains(t, findings, "HTTP 500")

	// The damage is remembered, and nobody has to run into it again.
	site.restart()
	server.Use(nil)
	m = site.connect(bothHalves, server.URL)
	m.envs()
	assert.NoFileExists(t, first[0])
	assert.Equal(t, "old", m.read("base", "old"))
}

func TestARequestThatMeetsDamageGetsItsAnswerFromTheRepair(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, nil)
	site := newSite(t).start()
	for _, pattern := range []string{"packs/*.pack", "packs", "*", ""} {
		// Or the daemon would extract the new file by itself, as one that is in use.
		site.restart()
		for _, objects := range site.glob("objects") {
			remove(t, objects)
		}
		m := site.connect("gitfs_remotes: [%q]", repo.Path)
		repo.Commit("master", files{"f": "after " + pattern})
		m.update()

		remove(t, site.glob(pattern)...)

		assert.Equal(t, "after "+pattern, m.read("base", "f"))
		assert.Len(t, m.logged("fetching it afresh"), 1)
	}
}

func TestARepairKeepsTheLastGoodCommitThatTheRemoteHasLost(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"read": "read", "dir/unread": "unread"})
	repo.Commit("other", files{"f": "other"})
	server := repo.Serve(httptest.NewServer)
	site := newSite(t).start()
	m := site.connect(bothHalves, server.URL)
	m.read("base", "read")
	repo.Git("update-ref", "-d", "refs/heads/master")
	m.update()

	// Only the trailer, so that each object can still be salvaged.
	pack := site.glob("packs/*.pack")[0]
	overwrite(t, content(t, pack)+"x", pack)
	result, findings := m.check()
	require.Equal(t, bridge.Repaired, result, findings)

	remove(t, site.glob("packs/*.pack")...)
	result, findings = m.check()
	assert.Equal(t, bridge.Damaged, result)
	assert.Regexp(t, `commit \w{7} of "master" is incomplete in the cache. Push it to the remote again`, findings)
	assert.Equal(t, "read", m.read("base", "read"), "from its extracted file")
	listings := server.Listings.Load()
	for range 3 {
		_, err := m.tryRead("base", "dir/unread")
		require.ErrorContains(t, err, "fetching afresh did not bring that back")
	}
	assert.Equal(t, listings+1, server.Listings.Load())
	assert.Equal(t, "other", m.read("other", "f"))

	repo.Commit("master", files{"dir/unread": "back"})
	m.update()
	assert.Equal(t, "back", m.read("base", "dir/unread"))
}

func TestADamagedManifestOrLockIsReadFromItsSpareWithoutTheRemote(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "locked"})
	site := newSite(t).start()
	m := site.connect(bothHalves, repo.Path)
	call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Commit("master", files{"f": "newest"})
	m.update()
	site.stop()
	remove(t, repo.Path)

	// Still valid JSON, but of another branch.
	for _, path := range append(site.glob("manifest.json"), site.glob("frozen.json")...) {
		overwrite(t, strings.ReplaceAll(content(t, path), "heads/master", "heads/mister"), path)
	}
	m = site.start().connect(bothHalves, repo.Path)

	assert.Equal(t, "locked", m.read("base", "f"))
	assert.Equal(t, "newest", content(t, m.pillarDir(), "f"))
}

func TestAManifestWithoutASpareOpens(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "stored"})
	site := newSite(t).start()
	call[bridge.Locks](site.connect(bothHalves, repo.Path), bridge.OpLock, bridge.Lock{})
	site.stop()
	remove(t, append(site.glob("*.spare"), repo.Path, filepath.Join(site.CacheDir, "format.json"))...)

	m := site.start().connect(bothHalves, repo.Path)

	assert.Equal(t, "stored", m.read("base", "f"))
	assert.NotEmpty(t, m.status().LockedSince)
	result, findings := m.check()
	assert.Equal(t, bridge.Clean, result, findings)
}
