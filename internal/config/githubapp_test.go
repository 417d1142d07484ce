package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
)

const globalApp = "gitsnap_github_app_id: 1\ngitsnap_github_app_key: /app.pem\ngitsnap_pass_env: AWS_*\n"

func TestWhichEntriesLogInAsAGitHubApp(t *testing.T) {
	for entry, want := range map[string]string{
		"https://GitHub.com:443/ops/a.git":                                                  "1 https://api.github.com",
		"'https://github.com/ops/a.git': [github_app_id: Iv1.2]":                            "Iv1.2 https://api.github.com",
		"'https://ops@github.com/ops/a.git': [github_app_id: 2]":                            "2 https://api.github.com",
		"'https://acme.ghe.com/ops/a.git': [github_app_host: acme.ghe.com]":                 "1 https://api.acme.ghe.com",
		"'https://git.example.com:8443/ops/a.git': [github_app_host: git.example.com:8443]": "1 https://git.example.com:8443/api/v3",

		"https://gitlab.com/ops/a.git":                               "",
		"https://github.com:8443/ops/a.git":                          "",
		"'http://github.com/ops/a.git': [insecure_auth: true]":       "",
		"https://token@github.com/ops/a.git":                         "",
		"'https://github.com/ops/a.git': [user: me, password: mine]": "",
		"'https://github.com/ops/a.git': [github_app_id: '']":        "",
	} {
		parsed := parse(t, globalApp+"gitfs_remotes: [%s]", entry)
		require.NoError(t, parsed.FileserverErr, entry)
		assert.Empty(t, parsed.Warnings, entry)
		source, got := parsed.Remotes()[0].Source, ""
		if app := source.Secrets.App; app.Covers(source.URL) {
			got = app.ID + " " + app.API()
		}
		assert.Equal(t, want, got, entry)
	}
}

func TestAMinionsOwnURLGetsNoGitHubAppAndNoVariables(t *testing.T) {
	const trusting = globalApp + "gitsnap_on_demand_trust: ['https://github.com/ops']\non_demand: [%s]"
	for entry, isTrusted := range map[string]bool{"https://github.com/ops/a.git": true, "https://github.com/other/a.git": false} {
		parsed := parse(t, trusting, entry)
		require.NoError(t, parsed.PillarErr)
		source := parsed.Remotes()[0].Source
		assert.Equal(t, isTrusted, source.Secrets != config.Secrets{}, entry)
		assert.Zero(t, source.Anonymous().Secrets)
	}
	assert.ErrorContains(t, parse(t, trusting, "'https://example.com/a/b': [github_app_host: example.com]").PillarErr, "a minion may not set github_app_host")
}

func TestMistakesInAGitHubAppOrInPassEnv(t *testing.T) {
	const remote = "gitfs_remotes: ['https://github.com/ops/a.git': [%s]]\n"
	for want, options := range map[string][2]string{
		"github_app_key is not":            {"github_app_id: 1"},
		"github_app_id is not":             {"github_app_key: /app.pem"},
		"github_app_id is malformed":       {"github_app_id: my app", globalApp},
		"must be the absolute path":        {`github_app_key: "BEGIN\nhunter2"`, globalApp},
		"github_app_host must be a host":   {"github_app_host: 'https://github.com'", globalApp},
		"both a GitHub App and a password": {"github_app_id: 1, user: me, password: hunter2", globalApp},
		"must list the names of variables": {"", "gitsnap_pass_env: [TOKEN=hunter2]"},
		`unknown option "pass_env"`:        {"pass_env: [A]"},
	} {
		err := parse(t, remote+"%s", options[0], options[1]).FileserverErr
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	warnings := parse(t, globalApp+"gitfs_remotes: ['git@github.com:ops/a.git': [github_app_id: 1]]").Warnings
	assert.Contains(t, strings.Join(warnings, "\n"), "github_app_id does nothing")
}
