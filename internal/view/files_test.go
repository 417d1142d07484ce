package view_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/view"
)

func TestRootsMountpointsAndPrecedence(t *testing.T) {
	server := world{
		"/a": {"heads/master": {"salt/m/n/both": "a", "pillar/secret": "secret"}},
		"/b": {"heads/master": {"both": "-> only", "only": "b"}},
	}.fileserver(t, "gitfs_remotes: [/a: [root: salt], /b: [mountpoint: m/n], /b: [mountpoint: y/z, root: nope]]")

	assert.Equal(t, view.Listing{
		Files: []string{"m/n/both", "m/n/only"},
		Dirs:  []string{"m", "m/n"},
		Links: map[string]string{},
	}, server.list(t))
	for path, want := range map[string]string{
		"m/n/both": "a", "m/n/only": "b", "./m//n/only": "b",
		"only": "-", "m/nonly": "-", "m/n": "-", "m/n/only/": "-", "m/n/only/x": "-", "": "-", "/m/n/only": "-",
		"../pillar/secret": "-", "m/../../pillar/secret": "-", "m/n/..": "-",
	} {
		assert.Equal(t, want, server.read("base", path), path)
	}
}

func TestSymlinks(t *testing.T) {
	server := world{"/a": {"heads/master": {
		"shared":           "beside the root",
		"etc/passwd":       "only a look-alike",
		"salt/v2/conf":     "v2",
		"salt/v2/sibling":  "-> ../plain",
		"salt/plain":       "plain",
		"salt/deep/now":    "-> ../v2/",
		"salt/deep/around": "-> now/../plain",
		"salt/up":          "-> ../shared",
		"salt/self":        "-> .",
		"salt/loop":        "-> loop",
		"salt/broken":      "-> nothing",
		"salt/absolute":    "-> /etc/passwd",
		"salt/escape":      "-> ../../etc/passwd",
	}}}.fileserver(t, "gitfs_remotes: [/a: [root: salt]]")

	for path, want := range map[string]string{
		"deep/now/conf": "v2", "deep/now/sibling": "plain", "deep/around": "plain", "up": "beside the root",
		"self/self/plain": "plain", "deep/now": "-", "loop": "-", "broken": "-", "absolute": "-", "escape": "-",
	} {
		assert.Equal(t, want, server.read("base", path), path)
	}
	listing := server.list(t)
	assert.Equal(t, []string{
		"broken", "deep/around", "deep/now/conf", "deep/now/sibling", "loop", "plain", "up", "v2/conf", "v2/sibling",
	}, listing.Files)
	assert.Equal(t, []string{"deep", "deep/now", "self", "v2"}, listing.Dirs)
	assert.Equal(t, "/etc/passwd", listing.Links["absolute"])
	assert.Len(t, listing.Links, 9)
}

func TestDirectoryLinksCannotMultiplyWithoutBound(t *testing.T) {
	bomb := files{}
	for level := range 40 {
		for _, name := range []string{"a", "b"} {
			bomb[fmt.Sprintf("d%d/%s", level, name)] = fmt.Sprintf("-> ../d%d", level+1)
		}
	}
	env, err := world{"/a": {"heads/master": bomb}}.fileserver(t, "gitfs_remotes: [/a: [max_entries: 1000]]").Env("base")
	require.NoError(t, err)

	_, err = env.List(func(string) {})

	assert.ErrorContains(t, err, "expand to more than 1000 paths")
}
