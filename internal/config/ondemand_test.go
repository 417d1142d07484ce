package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
)

const onDemand = `
git_pillar_user: master
git_pillar_password: hunter2
git_pillar_privkey: /key
gitsnap_client_cert: /cert
gitsnap_on_demand_trust: ['https://forge/ops/', 'git@forge:', 'http://plain/a.git']
ext_pillar: [['https://host/known.git': [password: its-own], /local]]
on_demand: [%s]
`

func TestWhatAMinionsEntryGets(t *testing.T) {
	for _, test := range []struct {
		entry, login string
		isTrusted    bool
	}{
		{"dev https://host/known.git/", "master its-own /cert", true},
		{"https://forge/ops/a.git", "master hunter2 /cert", true},
		{"git@forge:any.git", "/key", true},
		{"'https://forge/ops/a.git': [user: me, password: mine]", "me mine", true},
		{"'https://me:mine@host/known.git'", "me mine", true},
		{"https://host/other.git", "", false},
		{"https://forge/opsx/a.git", "", false},
		{"https://forge/ops/../x/a.git", "", false},
		{"https://forge/ops/%2e%2e/x/a.git", "", false},
		{"https://forge/ops/%252e%252e/x/a.git", "", false},
		{"https://forge.example/ops/a.git", "", false},
		{"https://forge:8443/ops/a.git", "", false},
		{"http://forge/ops/a.git", "", false},
		{"git://forge/ops/a.git", "", false},
		{"https://forge/ops/a.git, https://host/other.git", "", false},
	} {
		parsed := parse(t, onDemand, test.entry)
		require.NoError(t, parsed.PillarErr, test.entry)
		require.Len(t, parsed.Pillar, 1)
		remotes := parsed.Remotes()
		last := remotes[len(remotes)-1]

		assert.Equal(t, test.login, loginOf(last.Source), test.entry)
		assert.Equal(t, !test.isTrusted, parsed.Pillar[0].DataOnly, test.entry)
		assert.Equal(t, test.login == "" || test.login == "me mine", last.Source.Guest, test.entry)
		assert.Empty(t, last.KeptRefs, "a minion's names are not written to a store")
	}
}

func loginOf(source config.Source) string {
	return strings.Join(strings.Fields(fmt.Sprintln(source.User, source.Secrets.Password, source.PrivateKey, source.ClientCert)), " ")
}

func TestWhatAMinionsEntryMayNotSay(t *testing.T) {
	refused := map[string]string{
		"/local":                       "may not name a path",
		"'file:///local'":              "may not name a path",
		"git@other:a.git":              "ssh would use the master's keys",
		"'git@forge:../../etc'":        "ssh would use the master's keys",
		"'ssh://git@forge/a.git'":      "ssh would use the master's keys",
		"'ext::sh -c id'":              "on-demand gitsnap entry 1",
		"'https://host/a': [user: me]": "user is set but password is not",
		"'https://host/known.git': [ssl_verify: false]": "may not set ssl_verify",
		"'http://plain/a.git': [insecure_auth: true]":   "may not set ssl_verify or insecure_auth",
		"": "lists no repository",
	}
	for _, option := range []string{
		"privkey", "pubkey", "passphrase", "password_file", "ca_file", "client_cert", "client_key",
		"proxy", "refspecs", "max_entries", "fetch_timeout", "update_interval",
	} {
		refused["'https://host/known.git': ["+option+": /x]"] = "may not set " + option
	}
	for entry, want := range refused {
		parsed := parse(t, onDemand, entry)
		if assert.ErrorContains(t, parsed.PillarErr, want, entry) {
			assert.NotContains(t, parsed.PillarErr.Error(), "hunter2")
			assert.Empty(t, parsed.Remotes())
		}
	}
}
