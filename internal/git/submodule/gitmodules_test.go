package submodule

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

const parentURL = "https://forge/ops/states.git"

func urlOfSub(gitmodules string) (string, error) {
	source, _ := config.Source{}.At(parentURL)
	return Parse([]byte(gitmodules)).URLOf("sub", "sub", parentURL, source)
}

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

const section = "[submodule \"a.b\"]\npath = sub\n"

var gitmodulesFiles = []reading{
	{content: section + "url = ../first\nurl = ../last", url: "https://forge/ops/last"},
	{content: section + "[submodule \"other\"]\nurl = ../other\n[submodule \"a.b\"]\nurl = \"../a;b\" # ours", url: "https://forge/ops/a;b"},
	{content: section + "url = ../b\nupdate = !rm x\n[include]\npath = /etc/gitconfig", url: "https://forge/ops/b"},
	{content: section + "url = /srv/b\nupdate = none"},
	{content: section, problem: "has no URL"},
	{content: section + "url = /srv/b", problem: "a path on the master"},
	{content: section + "url = https://user:hunter2@forge/../b", problem: "is not allowed"},
	{content: section + "url = \"https://user:hunter2@forge/b", problem: "not in git's config format"},
}

func TestTheURLInGitmodules(t *testing.T) {
	for _, file := range gitmodulesFiles {
		url, err := urlOfSub(file.content)
		file.check(t, url, err)
	}
}

// FuzzGitmodules reads any content as .gitmodules, which must not lead to the master's files.
func FuzzGitmodules(f *testing.F) {
	for _, file := range gitmodulesFiles {
		f.Add(file.content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if url, _ := urlOfSub(content); url != "" {
			source, err := config.Source{}.At(url)
			require.NoError(t, err)
			require.NotEqual(t, giturl.Local, source.Address.Transport)
		}
	})
}
