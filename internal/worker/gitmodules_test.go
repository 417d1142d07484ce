package worker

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
	return parseModules([]byte(gitmodules)).urlOf("sub", "sub", parentURL, source)
}

type reading struct{ content, url, problem string }

func (r reading) check(t *testing.T, url string, err error) {
	t.Helper()
	if assert.Equal(t, r.url, url, r.content); r.problem == "" {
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

var lfsconfigFiles = []reading{
	{content: ""},
	{content: "[lfs]\nfetchexclude = *\npushurl = https://other/lfs"},
	{content: "[remote \"origin\"]\nlfsurl = https://second/lfs\n[LFS]\nURL = https://user:hunter2@first/lfs/", url: "https://first/lfs"},
	{content: "[remote \"origin\"]\nlfsurl = git@second:a.git", url: "git@second:a.git"},
	{content: "[lfs]\nurl = file:///srv/a.git", problem: "a path on the master"},
	{content: "url = https://user:hunter2@first/lfs", problem: "not in git's config format"},
}

func TestTheServerInLFSConfig(t *testing.T) {
	for _, file := range lfsconfigFiles {
		url, err := parseLFSConfig([]byte(file.content), parentURL)
		file.check(t, url, err)
	}
}

// FuzzSettings reads any content as .gitmodules and as .lfsconfig, neither of which may lead to the master's files.
func FuzzSettings(f *testing.F) {
	for _, file := range append(gitmodulesFiles, lfsconfigFiles...) {
		f.Add(file.content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		submodule, _ := urlOfSub(content)
		server, _ := parseLFSConfig([]byte(content), parentURL)
		for _, url := range []string{submodule, server} {
			if url != "" {
				source, err := config.Source{}.At(url)
				require.NoError(t, err)
				require.NotEqual(t, giturl.Local, source.Address.Transport)
			}
		}
	})
}
