package config_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
)

func parse(t *testing.T, yaml string, args ...any) *config.Config {
	return config.Parse(gittest.Options(t, yaml, args...))
}

func firstRemote(t *testing.T, yaml string, args ...any) *config.FileRemote {
	parsed := parse(t, yaml, args...)
	require.NoError(t, parsed.FileserverErr)
	return parsed.Fileserver.Remotes[0]
}

func TestURLs(t *testing.T) {
	for _, test := range []struct{ written, shown, address string }{
		{"https://host/a.git", "", "http host  /a.git"},
		{" HTTPS://u:p%40ss@host:8443/a%20b.git/ ", "https://host:8443/a%20b.git", "http host 8443 /a b.git/"},
		{"git@host:ops/a.git", "", "ssh git@host  ops/a.git"},
		{"alias:/srv/a.git", "", "ssh alias  /srv/a.git"},
		{"git@[::1]:a.git", "", "ssh git@::1  a.git"},
		{"ssh://git@host:2222/~ops/a.git", "", "ssh git@host 2222 ~ops/a.git"},
		{"git+ssh://git@host/a.git", "ssh://git@host/a.git", "ssh git@host  /a.git"},
		{"git://host/a.git", "", "git host  /a.git"},
		{"file:///srv/a%20b", "", "local   /srv/a b"},
		{"/srv/my repo/", "", "local   /srv/my repo"},
	} {
		source := firstRemote(t, "gitfs_remotes: [%q]", test.written).Source
		address := source.Address
		assert.Equal(t, cmp.Or(test.shown, test.written), source.URL)
		assert.Equal(t, test.address, fmt.Sprint(address.Transport, " ", address.Host, " ", address.Port, " ", address.Path))
	}
}

// Each config holds the secret hunter2 where a slip could put it in the message.
var faults = []struct{ yaml, want string }{
	{"gitfs_remotes: [/a]\ngitsnap_keyring:", "gitsnap_keyring has no value"},
	{"gitfs_remotes: [/a: [validate: '']]\ngitsnap_validate: check hunter2", "has no value"},
	{"gitfs_remotes: [/a: [validate: true]]", "must be a command"},
	{"gitfs_remotes: [/a: [revoked_signers: /r]]", "does nothing without allowed_signers"},
	{"gitfs_remotes: [/a]\ngitsnap_history: lots", "gitsnap_history must be"},
	{"gitfs_remotes: [/a: [sync_modules: [runner]]]", `sync_modules holds "runner", which is no type of module. Did you mean "runners"?`},
	{"gitfs_remotes: [/a]\ngitsnap_sync_modules: all", `gitsnap_sync_modules holds "all"`},
	{"gitfs_remotes: [/a]\ngitsnap_auto_sync: {saltenv: base}", "gitsnap_auto_sync must be text"},
	{"gitfs_remotes: [/a]\ngitsnap_autosync: true", `Did you mean "gitsnap_auto_sync"?`},
	{"gitfs_remotes: [/a]\ngitsnap_hold_timeout: 1h", "gitsnap_hold_timeout must be a plain number of seconds"},
	{"gitfs_remotes: [/ok, 'states.git']", "gitfs_remotes entry 2 (states.git): this is not a repository URL. Use https://"},
	{"gitfs_remotes: ['https:/u:hunter2@host/a']", "this is not a repository URL"},
	{"gitfs_remotes: ['https//host/a']", "this is not a repository URL"},
	{"gitfs_remotes: ['u:hunter2@host/a']", "entry 1 (***@host/a): the URL has a login but no scheme"},
	{"gitfs_remotes: ['ftp://u:hunter2@host/a']", `(ftp://***@host/a): the scheme "ftp" is not supported`},
	{"gitfs_remotes: ['https://u:hunter2/x#@host/a']", "(https://***@host/a): the URL is malformed"},
	{"gitfs_remotes: ['https://u:12/hunter2@host/a']", "the URL is malformed"},
	{"gitfs_remotes: ['https://u:my hunter2@host/a']", "the URL is malformed"},
	{"gitfs_remotes: ['https://host/a?token=hunter2']", "the URL is malformed"},
	{"gitfs_remotes: ['https://host/a - password hunter2']", "options go beneath the URL"},
	{"gitfs_remotes: ['https://host:99999/a']", "port is out of range"},
	{"gitfs_remotes: ['https:///a']", "has no host"},
	{"gitfs_remotes: ['ssh://git@host:ops/a.git']", "or git@host:repo.git without ssh://"},
	{"gitfs_remotes: ['ssh://git:hunter2@host/a']", "takes no password"},
	{"gitfs_remotes: ['-oProxyCommand=x:a']", "user or host is malformed"},
	{"gitfs_remotes: ['ssh://-oProxyCommand=x/a']", "user or host is malformed"},
	{"gitfs_remotes: ['git@host:--help']", "names no repository"},
	{"gitfs_remotes: ['file://srv/a']", "three slashes"},
	{"gitfs_remotes: ['master https://hunter2@host/a']", "only pillar entries put a branch before the URL"},
	{`gitfs_remotes: ["/a\nb"]`, "control character"},
	{"gitfs_remotes: [7]", "entry 1: expected a repository URL, got a number"},
	{"gitfs_remotes: [~]", "entry 1: the entry is empty"},
	{"gitfs_remotes: [/a, password: hunter2]", `entry 2: "password" is an option, not a repository`},
	{"gitfs_remotes: [/a, 'password:hunter2']", `entry 2: "password" is an option, not a repository`},
	{"gitfs_remotes: [/a, 'password hunter2']", `entry 2: "password" is an option, not a repository`},
	{"gitfs_remotes: [{/a: ~, password: hunter2}]", "entry 1 (/a): an entry is one URL"},
	{"gitfs_remotes: [/a: ['password:hunter2']]", `option 1 is not written as "- name: value"`},
	{"gitfs_remotes: [/a: ['password hunter2': x]]", "an option's name holds spaces"},
	{"gitfs_remotes: [/a: [pasword: hunter2]]", `unknown option "pasword". Did you mean "password"?`},
	{"gitfs_remotes: [/a: [gitfs_root: x]]", `Did you mean "root"?`},
	{"gitfs_remotes: [/a: [branch: x]]", `unknown option "branch". The known ones are all_saltenvs, allowed_signers, base,`},
	{"gitfs_remotes: [/a: [root: 1.10]]", "root is a decimal number"},
	{"gitfs_remotes: [/a: [base: true]]", "base must be text"},
	{"gitfs_remotes: [/a: [root: ../x]]", `root "../x" contains ".."`},
	{"gitfs_remotes: [/a: [ref_types: [branches]]]", `ref_types holds "branches"`},
	{"gitfs_remotes: [/a: [refspecs: ['refs/heads/*']]]", "is malformed"},
	{"gitfs_remotes: [/a: [saltenv: [dev]]]", "saltenv: option 1 is not written as"},
	{"gitfs_remotes: [/a: [optional: maybe]]", "optional must be true or false"},
	{"{gitfs_remotes: [/a], gitfs_update_interval: 5m}", "entry 1 (/a): gitfs_update_interval must be a plain number of seconds"},
	{"{gitfs_remotes: [/a], gitfs_update_interval: -1}", "must be a plain number"},
	{"{gitfs_remotes: ['https://host/a'], gitfs_password: [hunter2]}", "gitfs_password must be text, not a list"},
	{"{gitfs_remotes: ['https://host/a'], gitfs_password: hunter2}", "password is set but user is not"},
	{"{gitfs_remotes: ['https://host/a'], gitfs_user: u}", "user is set but password is not"},
	{"{gitfs_remotes: ['http://host/a'], gitfs_user: u, gitfs_password: hunter2}", "set insecure_auth: true"},
	{"{gitfs_remotes: ['http://host/a'], gitfs_proxy: 'u:1/hunter2@proxy'}", "proxy is not a valid URL"},
	{"{gitfs_remotes: ['git@host:a'], gitfs_privkey: '-----BEGIN hunter2'}", "privkey must be the absolute path"},
	{"gitsnap_remotes: [/a]", "Stock options keep their names: write gitfs_remotes"},
	{"gitsnap_optinal: true", `Did you mean "gitsnap_optional"?`},
	{"hash_type: crc", `hash_type "crc" is not supported`},
	{"ext_pillar: [[/a], [/a, 'master']]", "ext_pillar gitsnap block 2, entry 2 (master): this is not a repository URL"},
	{"ext_pillar: [['https://u:hunter2@host/a master']]", "the branch comes before the URL"},
	{"ext_pillar: [['dev https://u:hunter2@host/a': [base: dev]]]", "(dev https://***@host/a): base applies only to an __env__ entry"},
	{"ext_pillar: [['master /a root=pillar']]", "options go beneath the URL"},
	{"ext_pillar: [['master git@host:a.git root=pillar']]", "options go beneath the URL"},
	{"ext_pillar: [[]]", "lists no repository"},
	{"gitfs_remotes: ['https://host/a': [user: u, password: 'sdb://vault/hunter2']]", "entry 1 (https://host/a): password is an sdb:// value that Salt did not resolve"},
	{"{gitfs_remotes: [/a], gitfs_saltenv_whitelist: 'sdb://env/x'}", "gitfs_saltenv_whitelist is an sdb:// value"},
	{"{gitfs_remotes: [/a], gitfs_update_interval: 'sdb://env/x'}", "gitfs_update_interval is an sdb:// value"},
	{"gitfs_remotes: ['sdb://env/url': [root: x]]", "Salt resolves none that has options beneath it"},
	{"gitfs_remotes: ['https://host/a': [user: u, password: hunter2, password_file: /f]]", "both password and password_file"},
	{"gitfs_remotes: ['https://host/a': [user: u, password_file: hunter2]]", "password_file must be the absolute path"},
	{"gitfs_remotes: ['http://host/a': [user: u, password_file: /f]]", "set insecure_auth: true"},
	{"gitfs_remotes: ['https://host/a': [client_key: /k]]", "client_cert is not"},
	{"gitfs_remotes: ['https://host/a': [ssl_verify: /etc/ca.pem]]", "as ca_file"},
	{"{gitfs_remotes: [/a], gitsnap_file_ignore: true, file_ignore_regex: ['(']}", `file_ignore_regex holds "("`},
}

func TestEachFaultIsNamedAndNoSecretIs(t *testing.T) {
	for _, fault := range faults {
		parsed := parse(t, "%s", fault.yaml)
		if err := cmp.Or(parsed.FileserverErr, parsed.PillarErr); assert.Error(t, err, fault.yaml) {
			assert.Contains(t, err.Error(), fault.want)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestTheHalvesFailApart(t *testing.T) {
	parsed := parse(t, "{gitfs_remotes: [/a], ext_pillar: [[oops]]}")
	require.NoError(t, parsed.FileserverErr)
	require.Error(t, parsed.PillarErr)

	parsed = parse(t, "{fileserver_backend: [gitfs], gitfs_remotes: [oops], ext_pillar: [[/a]]}")
	assert.NoError(t, cmp.Or(parsed.FileserverErr, parsed.PillarErr), "gitfs_remotes then belongs to stock gitfs")
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	remote := firstRemote(t, `
gitfs_root: overridden
gitfs_ssl_verify: 'False'
gitfs_remotes:
  https://host/a:
    base: 2024
    root: ' /salt//states/ '
    mountpoint: salt://web/
    update_interval: '30'
    ref_types: Tag, branch
    user: deploy
    password: ' 12 '
`)

	assert.Equal(t, "2024", remote.Base)
	assert.Equal(t, config.Env{Root: "salt/states", Mountpoint: "web"}, remote.Default)
	assert.Equal(t, 30*time.Second, remote.Interval)
	assert.Equal(t, []string{"tag", "branch"}, remote.RefTypes)
	assert.Equal(t, " 12 ", remote.Source.Secrets.Password)
	assert.True(t, remote.Source.SkipTLSVerify)
}

func TestWarnings(t *testing.T) {
	parsed := parse(t, "{gitfs_remotes: [/a, /b], gitfs_bsae: x, gitfs_provider: pygit2, gitfs_saltenv: [dev: [fallback: x]]}")

	require.Len(t, parsed.Warnings, 2)
	assert.Contains(t, parsed.Warnings[0], `ignoring unknown option "gitfs_bsae". Did you mean "gitfs_base"?`)
	assert.Contains(t, parsed.Warnings[1], `gitfs_saltenv, environment "dev": ignoring unknown option "fallback"`)
}

func TestLabelsAreUnique(t *testing.T) {
	var labels []string
	for _, remote := range parse(t, "gitfs_remotes: [/a, /a: [root: x], /a: [name: docs]]").Fileserver.Remotes {
		labels = append(labels, remote.Label)
	}
	assert.Equal(t, []string{"/a", "/a #2", "docs"}, labels)
}

func TestStoreKeys(t *testing.T) {
	key := func(url, options string) string {
		return firstRemote(t, "gitfs_remotes: [%q: {%s}]", url, options).Source.StoreKey()
	}
	const url, login = "https://host/a.git", "user: u, password: p"

	assert.Equal(t, "8de6302568975cd0a3463013", key(url, login), "a new key would orphan every user's store")
	for _, same := range []string{"user: u, password: rotated", login + ", base: x, root: y, update_interval: 1, privkey: /unused"} {
		assert.Equal(t, key(url, login), key(url, same), same)
	}
	for _, other := range []string{
		"", "user: v, password: p", login + ", ssl_verify: false", login + ", proxy: 'proxy:3128'",
		login + ", refspecs: ['refs/heads/a:refs/remotes/origin/a']",
	} {
		assert.NotEqual(t, key(url, login), key(url, other), other)
	}
	assert.NotEqual(t, key("git@host:a", "privkey: /one"), key("git@host:a", "privkey: /two"))
}

func TestEnvFiltersMatchAsInPython(t *testing.T) {
	for _, test := range []struct{ pattern, matches, misses string }{
		{"dev", "dev", "dev2 xdev"},
		{"feat*", "feat feature/x", "xfeat"},
		{"v[!0].?", "v1.2", "v0.2 v1x2"},
		{`v\d+`, "v12", "v v1x"},
		{"(?!wip).*", "prod", "wip-1"},
		{"(?P<n>qa)[12]", "qa1", "qa3"},
		{"a|b", "a ax b", "bx xb"},
		{"c++[", "c++[", "c"},
	} {
		allow := firstRemote(t, "gitfs_remotes: [/a: [saltenv_whitelist: [%q]]]", test.pattern).Filter
		deny := firstRemote(t, "gitfs_remotes: [/a: [saltenv_whitelist: '*', saltenv_blacklist: [%q]]]", test.pattern).Filter
		for want, envs := range map[bool]string{true: test.matches, false: test.misses} {
			for env := range strings.FieldsSeq(envs) {
				assert.Equal(t, want, allow.Allows(env), "%s %s", test.pattern, env)
				assert.Equal(t, !want, deny.Allows(env), "%s %s", test.pattern, env)
			}
		}
	}
}

// FuzzPasswordInURL holds that no password, however it is spelt, shows in a label or an error.
func FuzzPasswordInURL(f *testing.F) {
	for _, around := range []string{"", "@", "/", ":", " ", "#", "?", "%", "%zz", "\n", " - ", "://", "[", "\\"} {
		f.Add(around, "")
		f.Add("", around)
		f.Add("1"+around, around)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		url := "https://user:" + before + "hunter2" + after + "@host/repo.git"
		parsed := config.Parse(map[string]any{
			"fileserver_backend": []any{"gitsnap"}, "gitfs_remotes": []any{url}, "ext_pillar": []any{[]any{"master " + url, url}},
		})
		assert.NotContains(t, fmt.Sprint(parsed.FileserverErr, parsed.PillarErr, parsed.Warnings), "hunter2")
		for _, remote := range parsed.Fileserver.Remotes {
			assert.NotContains(t, remote.Label, "hunter2")
		}
	})
}

func TestOptionsThatAreAFlagOrAList(t *testing.T) {
	for written, want := range map[string][]string{
		"true": {"base"}, "'True'": {"base"}, "false": nil, "null": nil, "prod": {"prod"}, "'base, prod'": {"base", "prod"}, "[2024]": {"2024"},
	} {
		assert.Equal(t, want, parse(t, "gitsnap_auto_sync: %s", written).Fileserver.AutoSync, written)
	}
	assert.Equal(t, []string{"modules", "runners"}, firstRemote(t, "gitfs_remotes: [/a: [sync_modules: '_Runners/, modules']]").SyncModules)
	assert.Empty(t, firstRemote(t, "gitfs_remotes: [/a: [sync_modules: false]]\ngitsnap_sync_modules: true").SyncModules)
	assert.Contains(t, parse(t, "gitfs_remotes: [/a]\ngitfs_sync_modules: true").Warnings[0], `Did you mean "gitsnap_sync_modules"?`)
}

func TestDepthAppliesOnlyWhereItHidesNothing(t *testing.T) {
	for written, want := range map[string]int{
		"gitfs_remotes: [/a: [depth: '3', ref_types: branch]]":                                3,
		"{gitfs_remotes: [/a: [depth: 0]], gitfs_depth: 3, gitfs_ref_types: branch}":          0,
		"{gitfs_remotes: [/a], gitfs_depth: 1, gitfs_ref_types: branch}":                      0,
		"{gitfs_remotes: [/a], gitfs_depth: 1, gitfs_ref_types: tag, gitfs_provider: gitcli}": 1,
		"gitfs_remotes: [/a: [depth: 3]]":                                                     0,
		"gitfs_remotes: [/a: [depth: all, ref_types: branch]]":                                0,
		"ext_pillar: [[/a: [depth: 2], dev /a: [depth: 5]]]":                                  5,
		"{gitfs_remotes: [/a], ext_pillar: [[/a: [depth: 2]]]}":                               0,
	} {
		remotes := parse(t, "%s", written).Remotes()
		require.NotEmpty(t, remotes, written)
		for _, remote := range remotes {
			assert.Equal(t, want, remote.Source.Depth, written)
		}
	}
	assert.Contains(t, parse(t, "gitfs_remotes: [/a: [depth: 3]]").Warnings[0], "ignoring depth where ref_types includes sha")
}

func TestAnOptionWithoutAValueIsPointedOut(t *testing.T) {
	assert.Contains(t, parse(t, "gitfs_remotes: [/a: [root: ~]]").Warnings[0], "entry 1 (/a): root has no value")
}
