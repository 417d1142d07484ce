package repo_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestADamagedManifestOrLockIsReadFromItsSpareWithoutTheRemote(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "locked"})
	site := daemontest.NewSite(t).Start()
	m := site.Connect(daemontest.BothHalves, repo.Path)
	daemontest.Call[bridge.Locks](m, bridge.OpLock, bridge.Lock{})
	repo.Commit("master", gittest.Files{"f": "newest"})
	m.Update()
	site.Stop()
	gittest.Remove(t, repo.Path)

	// Still valid JSON, but of another branch.
	for _, path := range append(site.Glob("manifest.json"), site.Glob("frozen.json")...) {
		gittest.Overwrite(t, strings.ReplaceAll(gittest.Content(t, path), "heads/master", "heads/mister"), path)
	}
	m = site.Start().Connect(daemontest.BothHalves, repo.Path)

	assert.Equal(t, "locked", m.Read("base", "f"))
	assert.Equal(t, "newest", gittest.Content(t, m.PillarDir(), "f"))
}

func TestAManifestWithoutASpareOpens(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, gittest.Files{"f": "stored"})
	site := daemontest.NewSite(t).Start()
	daemontest.Call[bridge.Locks](site.Connect(daemontest.BothHalves, repo.Path), bridge.OpLock, bridge.Lock{})
	site.Stop()
	gittest.Remove(t, append(site.Glob("*.spare"), repo.Path, filepath.Join(site.CacheDir, "format.json"))...)

	m := site.Start().Connect(daemontest.BothHalves, repo.Path)

	assert.Equal(t, "stored", m.Read("base", "f"))
	assert.NotEmpty(t, m.Status().LockedSince)
	result, findings := m.Check()
	assert.Equal(t, bridge.Clean, result, findings)
}
