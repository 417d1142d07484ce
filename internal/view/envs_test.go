package view_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEnvironments(t *testing.T) {
	repos := world{
		"/a": {
			"heads/master": {"f": "master", "x/f": "master-x"},
			"heads/dev":    {"f": "dev", "x/f": "dev-x"},
			"tags/dev":     {"f": "dev-tag"},
			"tags/v1":      {"f": "v1"},
		},
		"/b": {"heads/main": {"f": "main"}, "heads/master": {"g": ""}},
	}
	type reads = map[string]string // what f holds in each environment
	for _, test := range []struct {
		config, envs string
		reads        reads
	}{
		{"gitfs_remotes: [/a]", "base dev v1", reads{"base": "master", "dev": "dev", "v1": "v1", "master": "-", "qa": "-"}},
		{"gitfs_remotes: [/a: [base: v1]]", "base dev master", reads{"base": "v1", "master": "master", "v1": "-"}},
		{"gitfs_remotes: [/a: [base: nope]]", "dev master v1", reads{"base": "-"}},
		{"gitfs_remotes: [/a, /b: [base: main]]", "base dev master v1", reads{"base": "master", "master": "master"}},
		{"gitfs_remotes: [/b: [base: main], /a]", "base dev master v1", reads{"base": "main"}},
		{"gitfs_remotes: [/a: [ref_types: [tag, branch]]]", "base dev v1", reads{"dev": "dev-tag"}},
		{"gitfs_remotes: [/a: [ref_types: branch]]", "base dev", reads{"v1": "-"}},
		{"gitfs_remotes: [/a: [fallback: v1]]", "base dev v1", reads{"qa": "v1", "dev": "dev"}},
		{"gitfs_remotes: [/a: [all_saltenvs: v1]]", "base dev v1", reads{"base": "v1", "dev": "v1", "from-roots": "v1"}},
		{"gitfs_remotes: [/a: [saltenv_blacklist: 'd*', fallback: v1]]", "base v1", reads{"dev": "-"}},
		{
			"gitfs_remotes: [/a: [disable_saltenv_mapping: true, fallback: v1, saltenv: [qa: [ref: dev]]]]",
			"base qa", reads{"qa": "dev", "v1": "-"},
		},
		{"{gitfs_remotes: [/a], gitfs_saltenv: [prod: [ref: master]]}", "dev prod v1", reads{"prod": "master", "base": "-"}},
		{"{gitfs_remotes: [/a], gitfs_saltenv: [qa: [ref: nope]]}", "base dev qa v1", reads{"qa": "-"}},
		{"{gitfs_remotes: [/a], gitfs_saltenv: [base: [ref: dev]]}", "base v1", reads{"base": "master"}},
		{"gitfs_remotes: [/a: [saltenv: [base: [ref: dev]]]]", "base master v1", reads{"base": "dev"}},
		{
			"{gitfs_remotes: [/a], gitfs_saltenv: [base: [root: x], qa: [ref: master]]}",
			"base dev qa v1", reads{"base": "master-x", "qa": "master"},
		},
		{
			"{gitfs_remotes: [/a: [root: y, saltenv: [qa: [ref: dev]]]], gitfs_saltenv: [qa: [ref: v1, root: x]]}",
			"base qa v1", reads{"qa": "dev-x", "base": "-"},
		},
		{"gitfs_remotes: [/a: [base: origin/dev], /b]", "base dev main master v1", reads{"base": "dev"}},
		{"gitfs_remotes: [/a: [all_saltenvs: refs/tags/dev]]", "base dev v1", reads{"base": "dev-tag"}},
		{"gitfs_remotes: [/a: [fallback: v1, ref_types: [branch, sha]]]", "base dev", reads{"qa": "v1", "origin/dev": "v1"}},

		{"gitfs_remotes: [/a, /down]", "base dev v1", reads{"base": "/down is down", "dev": "/down is down", "qa": "/down is down"}},
		{"gitfs_remotes: [/down]", "base", reads{"base": "/down is down"}},
		{"gitfs_remotes: [/a, /down: [saltenv_whitelist: qa]]", "base dev qa v1", reads{"base": "master", "qa": "/down is down"}},
		{"gitfs_remotes: [/a, /down: [optional: true]]", "base dev v1", reads{"base": "master"}},
	} {
		server := repos.fileserver(t, test.config)
		assert.Equal(t, test.envs, strings.Join(server.Envs(), " "), test.config)
		for env, want := range test.reads {
			assert.Equal(t, want, server.read(env, "f"), "%s in %s", env, test.config)
		}
	}
}
