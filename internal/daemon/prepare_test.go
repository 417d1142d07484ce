package daemon_test

import (
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
)

func TestAnUpdateHasWrittenTheNewVersionsOfWhatWasRead(t *testing.T) {
	t.Parallel()
	forge := gittest.NewForge(t, httptest.NewServer)
	version := func(n string) files {
		return files{
			".gitattributes": tracksBin, "d/read": "read " + n, "d/unread": "unread " + n, "d/a.bin": forge.Upload("large " + n),
			"pillar/new" + n + "/key.bin": forge.Upload("key " + n),
		}
	}
	repo, url := forge.Add("states.git", version("1"))
	site, config := newSite(t).start(), byDefault+"ext_pillar: [[%[1]q: [root: pillar]]]"
	m := site.connect(config, url)
	m.read("base", "d/read")
	m.read("base", "d/a.bin")
	m.pillarDir()
	site.restart() // so that only the disk knows what was read
	m = site.connect(config, url)
	m.update()

	repo.Commit("master", version("2"))
	require.Empty(t, m.update().Error)

	var extracted []string
	written := site.glob("objects/*/*")
	for _, path := range written {
		extracted = append(extracted, content(t, path))
	}
	assert.Subset(t, extracted, []string{"read 2", "large 2", "key 2"})
	assert.NotContains(t, extracted, "unread 2")
	exported := site.glob("pillar/*/new2/key.bin")
	assert.True(t, slices.Contains(exported, filepath.Join(m.pillarDir(), "new2/key.bin")))
	assert.Equal(t, []string{"read 2", "large 2"}, []string{m.read("base", "d/read"), m.read("base", "d/a.bin")})
	assert.Equal(t, written, site.glob("objects/*/*"), "no request has had to write")
}
