package repo_test

import (
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/daemon/daemontest"
	"gitsnap/internal/gittest"
)

func TestAnUpdateHasWrittenTheNewVersionsOfWhatWasRead(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	version := func(n string) gittest.Files {
		return gittest.Files{
			".gitattributes": gittest.TracksBin, "d/read": "read " + n, "d/unread": "unread " + n, "d/a.bin": forge.Upload("large " + n),
		}
	}
	ofPillar := func(n string) gittest.Files {
		return gittest.Files{".gitattributes": gittest.TracksBin, "pillar/new" + n + "/key.bin": forge.Upload("key " + n)}
	}
	repo, url := forge.Add("states.git", version("1"))
	pillar, pillarURL := forge.Add("pillar.git", ofPillar("1"))
	site, config := daemontest.NewSite(t).Start(), daemontest.ByDefault+"ext_pillar: [[%[2]q: [root: pillar]]]"
	m := site.Connect(config, url, pillarURL)
	m.Read("base", "d/read")
	m.Read("base", "d/a.bin")
	m.PillarDir()
	site.Restart() // so that only the disk knows what was read
	m = site.Connect(config, url, pillarURL)
	m.UpdateAll()

	repo.Commit("master", version("2"))
	pillar.Commit("master", ofPillar("2"))
	require.Zero(t, m.UpdateAll().Retcode)

	var extracted []string
	written := site.Glob("objects/*/*")
	for _, path := range written {
		extracted = append(extracted, gittest.Content(t, path))
	}
	assert.Subset(t, extracted, []string{"read 2", "large 2", "key 2"})
	assert.NotContains(t, extracted, "unread 2")
	exported := site.Glob("pillar/*/_/pillar/new2/key.bin")
	assert.True(t, slices.Contains(exported, filepath.Join(m.PillarDir(), "new2/key.bin")))
	assert.Equal(t, []string{"read 2", "large 2"}, []string{m.Read("base", "d/read"), m.Read("base", "d/a.bin")})
	assert.Equal(t, written, site.Glob("objects/*/*"), "no request has had to write")
}
