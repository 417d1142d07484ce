package deploy_test

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/bridge"
	"gitsnap/internal/daemon/daemontest"
)

// testdata/format1.zip is a cache that commit 0bf2b1c wrote for this config, whose remotes do not exist. It served s1 and p1,
// s2 and p2, and s3 and p3 to base, and rolled that back once. It pinned dev at d1 and fetched d2. It locked the formula
// with its branch qa at q1, and fetched q2.
const format1 = `
gitsnap_poll: false
gitfs_remotes: [/srv/format-1/states.git, /srv/format-1/formula.git: [mountpoint: formula]]
ext_pillar: [['__env__ /srv/format-1/pillar.git']]
`

func TestACacheOfFormat1OpensWholeWithTheRemotesDown(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("testdata/format1.zip")
	require.NoError(t, err)
	defer archive.Close()
	f := &daemontest.Fleet{Site: daemontest.NewSite(t).BesideMaster()}
	require.NoError(t, os.CopyFS(f.Site.CacheDir, archive))
	// The pins of another master that shares pki_dir and is down are not this one's.
	other := filepath.Join(filepath.Dir(f.Site.Identity.PinsDir), "other")
	require.NoError(t, os.MkdirAll(other, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(other, "pins.json"), []byte(`{"envs": {"qa": {"serving": {}}}}`), 0o600))
	f.Site.Start()

	for _, options := range []string{"", "", "gitsnap_max_file_size: 2GiB"} {
		f.Site.Restart()
		f.Master = f.Site.Connect(format1+"%s", options)

		assert.Equal(t, "s2 p2", f.Serves())
		assert.Equal(t, []string{"d1", "q1"}, []string{f.Read("dev", "f"), f.Read("qa", "formula/f")})
		report := f.Report()
		assert.Len(t, report.Pins, 2)
		assert.Equal(t, []string{bridge.ByRollback, bridge.ByPin}, []string{report.Pins["base"].By, report.Pins["dev"].By})
		assert.NotEmpty(t, report.Fileserver["/srv/format-1/formula.git"].LockedSince)
		periods := daemontest.Only(t, daemontest.Call[bridge.Report[bridge.Timeline]](f.Master, bridge.OpHistory, bridge.History{}).Pillar)["base"]
		require.Len(t, periods, 4)
		assert.True(t, periods[1].Bad)
	}

	assert.Equal(t, bridge.Clean, daemontest.Call[bridge.Checked](f.Master, bridge.OpCheck, nil).Result)
	assert.Contains(t, f.Failure(bridge.OpUnpin, unpinBase), "still at the bad commit")
	f.Rollback()
	assert.Equal(t, "s1 p1", f.Serves())
	daemontest.Call[bridge.Locks](f.Master, bridge.OpUnlock, bridge.Lock{})
	f.Site.Restart()
	assert.Equal(t, "q2", f.Site.Connect(format1).Read("qa", "formula/f"))
}
