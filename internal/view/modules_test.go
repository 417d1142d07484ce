package view_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

var withModules = world{
	"/a": {"heads/master": {
		"_modules/top.py": "top", "_runners/r.py": "r", "_secret/x.py": "x",
		"site/_modules/beside.py": "beside", "site/_modules/both.py": "beside", "site/_states/link.py": "-> ../../_modules/top.py",
		"site/salt/_modules/both.py": "inside", "site/salt/init.sls": "",
	}},
	"/b": {"heads/master": {"_modules/top.py": "b's"}},
}

func TestSyncModulesAlsoServesThemAtTheTop(t *testing.T) {
	for config, want := range map[string]map[string]string{
		"[/a: [mountpoint: m]]":                                                 {},
		"[/a: [mountpoint: m, sync_modules: true]]":                             {"_modules/top.py": "top"},
		"[/a: [mountpoint: m, sync_modules: _runners]]":                         {"_runners/r.py": "r"},
		"[/a: [mountpoint: m, sync_modules: true], /b]":                         {"_modules/top.py": "top"},
		"[/b, /a: [mountpoint: m, sync_modules: true]]":                         {"_modules/top.py": "b's"},
		"[/a: [root: site/salt, sync_modules: true]]":                           {"_modules/both.py": "inside", "_modules/beside.py": "beside", "_states/link.py": "top"},
		"[/a: [root: site/salt, sync_modules: [states]]]":                       {"_modules/both.py": "inside", "_states/link.py": "top"},
		"[/a: [root: site/salt, mountpoint: m]]\ngitsnap_sync_modules: modules": {"_modules/both.py": "inside", "_modules/beside.py": "beside"},
		"[/a: [mountpoint: m, sync_modules: true]]\nauto_syncing: true":         {},
		"[/a: [mountpoint: m, sync_modules: [modules]]]\nauto_syncing: true":    {"_modules/top.py": "top"},
	} {
		server := withModules.fileserver(t, "gitfs_remotes: "+config)
		got := map[string]string{}
		for _, path := range slices.Concat(server.list(t).Files, []string{"_modules/top.py", "_runners/r.py", "_secret/x.py"}) {
			if content := server.read("base", path); path[0] == '_' && content != "-" {
				got[path] = content
				assert.Contains(t, server.list(t).Files, path, config)
			}
		}
		assert.Equal(t, want, got, config)
	}
}

func TestExplainSaysWhyARemoteLacksAFile(t *testing.T) {
	repos := world{"/a": {
		"heads/master": {"salt/x": "", "salt/dir/y": "", "salt/out": "-> /etc", "README": "", "_modules/m.py": ""},
		"heads/dev":    {"x": ""},
	}}
	for _, test := range []struct{ options, env, path, want string }{
		{"", "base", "nope", "this commit has no file nope"},
		{"root: salt, mountpoint: m", "base", "m/nope", "this commit has no file salt/nope"},
		{"root: salt", "base", "README", `README is outside its root "salt"`},
		{"root: salt/dir", "base", "README", `README is outside its root "salt/dir"`},
		{"root: salt", "base", "_modules/m.py", "With sync_modules: [modules] it is served at the top too"},
		{"root: salt", "base", "salt/x", `its root "salt" is no part of the path, so the file is salt://x`},
		{"root: typo", "base", "x", `its root "typo" is not a directory`},
		{"mountpoint: m", "base", "README", "under its mountpoint, as salt://m/README"},
		{"mountpoint: m", "base", "nope", "only paths under its mountpoint salt://m"},
		{"root: salt", "base", "dir/", "salt/dir is a directory"},
		{"root: salt", "base", "out/passwd", "a symlink that leads out of the repository"},
		{"", "base", "../x", "must be relative"},
		{"saltenv_blacklist: dev", "dev", "x", `filters out environment "dev"`},
		{"disable_saltenv_mapping: true", "dev", "x", "disable_saltenv_mapping is set"},
		{"", "qa", "x", `it had no branch or tag "qa" at its last fetch`},
		{"", "master", "README", `"master" is mapped to the environments ["base"]`},
	} {
		explanation := repos.fileserver(t, "gitfs_remotes: [/a: ["+test.options+"]]").Explain(test.env, test.path)[0]
		assert.Nil(t, explanation.Hit, test)
		assert.Contains(t, explanation.Reason, test.want, test)
	}
}
