package lfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

const parentURL = "https://forge/ops/states.git"

type reading struct{ content, url, problem string }

func (r reading) check(t *testing.T, url string, err error) {
	t.Helper()
	assert.Equal(t, r.url, url, r.content)
	if r.problem == "" {
		assert.NoError(t, err, r.content)
	} else if assert.ErrorContains(t, err, r.problem, r.content) {
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

var lfsconfigFiles = []reading{
	{content: ""},
	{content: "[lfs]\nfetchexclude = *\npushurl = https://other/lfs"},
	{content: "[remote \"origin\"]\nlfsurl = https://second/lfs\n[LFS]\nURL = https://user:hunter2@first/lfs/", url: "https://first/lfs"},
	{content: "[remote \"origin\"]\nlfsurl = git@second:a.git", url: "git@second:a.git"},
	{content: "[lfs]\nurl = file:///srv/a.git", problem: "a path on the master"},
	{content: "[lfs]\nurl = \"https://user:hunter2@first/lfs", problem: "not in git's config format"},
}

func TestTheServerInLFSConfig(t *testing.T) {
	for _, file := range lfsconfigFiles {
		url, err := ParseConfig([]byte(file.content), parentURL)
		file.check(t, url, err)
	}
}

// FuzzLFSConfig reads any content as .lfsconfig, which must not lead to the master's files.
func FuzzLFSConfig(f *testing.F) {
	for _, file := range lfsconfigFiles {
		f.Add(file.content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if url, _ := ParseConfig([]byte(content), parentURL); url != "" {
			source, err := config.Source{}.At(url)
			require.NoError(t, err)
			require.NotEqual(t, giturl.Local, source.Address.Transport)
		}
	})
}
