package daemon_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
