package daemon_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/gittest"
)

// timeline returns the updates and commits of base's states, newest first.
func (m *master) timeline() (lines []string) {
	report := call[bridge.Report[bridge.Timeline]](m, bridge.OpHistory, bridge.History{Env: "base"})
	for _, period := range only(m.t, report.Fileserver)["base"] {
		lines = append(lines, fmt.Sprint(period.Update, " ", period.Ref, " ", period.Commit))
	}
	return lines
}

func (m *master) diff(args bridge.Diff) string {
	m.t.Helper()
	d := only(m.t, call[bridge.Report[bridge.Difference]](m, bridge.OpDiff, args).Fileserver)
	return fmt.Sprint(d.Added, d.Removed, d.Modified)
}

// hasInCache searches the packs, with git, and every other file.
func (s *site) hasInCache(repo *gittest.Repo, text string) (found bool) {
	blob := repo.Blob(text)
	require.NoError(s.t, filepath.WalkDir(s.CacheDir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		if filepath.Ext(path) == ".idx" {
			list := exec.Command("git", "show-index")
			list.Stdin = bytes.NewReader(data)
			ids, _ := list.Output()
			found = found || bytes.Contains(ids, []byte(blob))
		}
		return nil
	}))
	return found
}

func TestHistoryListsWhatWasServedUpToItsLength(t *testing.T) {
	t.Parallel()
	f := newFleet(newSite(t), "gitsnap_history: 2")
	first, second := head(f.states), f.push("s2")
	f.push("p2")
	f.states.Commit("master", files{"f": "never served"})
	third := f.push("s3")
	assert.Equal(t, []string{"3 master " + third, "1 master " + second, "0 master " + first}, f.timeline())

	f.rollback()
	f.restart()

	assert.Equal(t, []string{"4 master " + second, "3 master " + third, "1 master " + second}, f.timeline())
	assert.Contains(t, f.failure(bridge.OpRollback, bridge.Rollback{Env: "base", To: new(int64(0))}), "does not go back that far")
}

func TestPurgeRemovesASecretThatWasForcePushedAway(t *testing.T) {
	t.Parallel()
	const secret = "password: hunter2"
	f := newFleet(collectingSite(t), "")
	leak := f.pillar.Commit("master", files{"f": secret})
	f.updateAll()
	require.Equal(t, "s1 "+secret, f.serves())
	f.pin()
	forcePush(f.pillar, "master", files{"f": "p2"})

	assert.Contains(t, fmt.Sprint(call[bridge.Purged](f.master, bridge.OpPurgeHistory, nil).Held), `environment "base" is pinned`)
	assert.Equal(t, "s1 "+secret, f.serves())
	f.unpin()
	require.True(t, f.site.hasInCache(f.pillar, secret))

	assert.Equal(t, bridge.Purged{Dropped: 1}, call[bridge.Purged](f.master, bridge.OpPurgeHistory, nil))

	gittest.Eventually(t, "the secret to go", func() bool { return !f.site.hasInCache(f.pillar, secret) })
	assert.Contains(t, f.failure(bridge.OpPin, bridge.PinArgs{Env: "base", Commits: []string{leak}}), "has a commit")
	assert.Equal(t, "s1 p2", f.serves())
}

func TestDiffListsPathsAsMinionsSeeThem(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"salt/same": "", "salt/d/changed": "1", "salt/gone": "", "README": "1"})
	m := serve(t, "gitfs_remotes: [%q: [root: salt, mountpoint: 'salt://m']]", repo.Path)
	m.update()
	first := head(repo)
	forcePush(repo, "master", files{"salt/same": "", "salt/d/changed": "2", "salt/new": "", "README": "2"})
	repo.Commit("dev", files{"salt/same": ""})
	m.update()

	const want = "[m/new] [m/gone] [m/d/changed]"
	assert.Equal(t, want, m.diff(bridge.Diff{Old: "base"}))
	assert.Equal(t, want, m.diff(bridge.Diff{Old: first[:7], New: head(repo)}))
	assert.Equal(t, want, m.diff(bridge.Diff{Old: first, New: "base"}))
	assert.Equal(t, "[] [m/d/changed m/new] []", m.diff(bridge.Diff{Old: "base", New: "dev"}))
	assert.Contains(t, m.failure(bridge.OpDiff, bridge.Diff{Old: "base", New: "prod"}), "neither an environment nor a commit id")
}
