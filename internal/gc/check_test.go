package gc_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestCheckFindsAndRepairsEachKindOfDamage(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"dir/f": "right", "__pycache__/committed": "x"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(bothHalves, server.URL)
	m.Update()
	require.NoError(t, os.WriteFile(filepath.Join(m.PillarDir(), "__pycache__", "rendered.pyc"), nil, 0o600))
	result, findings := m.Check()
	require.Equal(t, mirrortest.Clean, result, findings)

	for pattern, finding := range map[string]string{
		"manifest.json": "manifest.json", "packs/*.idx": "the index of pack", "packs/*.pack": "pack ",
		"objects/*/*": "the extracted file", "pillar/*/dir/f": "the pillar directory",
	} {
		for _, harm := range []func(*testing.T, ...string){gittest.Rot, gittest.Truncate, gittest.Remove} {
			if server.Use(gittest.Answer(500, "")); pattern == "packs/*.pack" {
				server.Use(nil) // nothing else needs the remote
			}
			harm(t, cache.Glob(pattern)...)
			isMerelyNotExtracted := len(cache.Glob("objects/*/*")) == 0

			result, findings := m.Check()

			if !isMerelyNotExtracted {
				assert.Equal(t, mirrortest.Repaired, result, pattern)
				assert.Contains(t, findings, finding)
			}
			assert.Equal(t, "right", m.Read("base", "dir/f"))
			assert.Equal(t, "right", gittest.Content(t, m.PillarDir(), "dir/f"))
			result, findings = m.Check()
			require.Equal(t, mirrortest.Clean, result, findings)
		}
	}
}

func TestARepairKeepsTheLastGoodCommitThatTheRemoteHasLost(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"read": "read", "dir/unread": "unread"})
	repo.Commit("other", files{"f": "other"})
	server := repo.Serve(httptest.NewServer)
	cache := mirrortest.NewCache(t).Start()
	m := cache.Connect(bothHalves, server.URL)
	m.Read("base", "read")
	repo.Git("update-ref", "-d", "refs/heads/master")
	m.Update()

	// Only the trailer, so that each object can still be salvaged.
	pack := cache.Glob("packs/*.pack")[0]
	gittest.Overwrite(t, gittest.Content(t, pack)+"x", pack)
	result, findings := m.Check()
	require.Equal(t, mirrortest.Repaired, result, findings)

	gittest.Remove(t, cache.Glob("packs/*.pack")...)
	result, findings = m.Check()
	assert.Equal(t, mirrortest.Damaged, result)
	assert.Regexp(t, `commit \w{7} of "master" is incomplete in the cache. Push it to the remote again`, findings)
	assert.Equal(t, "read", m.Read("base", "read"), "from its extracted file")
	listings := server.Listings.Load()
	for range 3 {
		_, err := m.TryRead("base", "dir/unread")
		require.ErrorContains(t, err, "fetching afresh did not bring that back")
	}
	assert.Equal(t, listings+1, server.Listings.Load())
	assert.Equal(t, "other", m.Read("other", "f"))

	repo.Commit("master", files{"dir/unread": "back"})
	m.Update()
	assert.Equal(t, "back", m.Read("base", "dir/unread"))
}
