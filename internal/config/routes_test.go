package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

// routerFor takes an entry's URL and options. Its insteadOf maps https://upstream/ to a prefix.
func routerFor(t *testing.T, url, options, upstream string) config.Router {
	entry := firstRemote(t, "gitfs_remotes: [%q: [submodules: true, %s]]", url, options).Source
	return config.Router{Entry: entry, Reached: entry, Rewrite: func(url string) string {
		return strings.Replace(url, "https://upstream/", upstream, 1)
	}}
}

// An ssh route is shown as host:path or host:port:path.
func TestTheRoutesToADependency(t *testing.T) {
	for _, test := range []struct{ entry, options, upstream, part, want string }{
		{entry: "https://own/a", part: "https://own/b", want: "https://own/b"},
		{entry: "https://own/a", part: "https://other/b", want: "https://other/b"},
		{entry: "https://own/a", part: "http://own/b", want: "https://own/b http://own/b"},
		{entry: "https://own/a", part: "git@OWN:x y/b", want: "https://own/x%20y/b git@OWN:x y/b"},
		{entry: "https://own:8443/a", part: "ssh://git@own:2222/b", want: "https://own:8443/b"},
		{entry: "git@own:a", part: "https://own/b", want: "git@own:b https://own/b"},
		{entry: "git@own:a", part: "root@own:b", want: "git@own:b"},
		{entry: "git@own:a", part: "ssh://root@own:22/b", want: "git@own:22:/b"},
		{entry: "ssh://git@own:2222/a", part: "root@own:b", want: "git@own:b"},
		{entry: "git@own:a", part: "git@own:/srv/b", want: "git@own:/srv/b"},
		{entry: "git@own:/srv/a", part: "git@own:b", want: "git@own:b"},
		{entry: "git@own:a", part: "git@other:b", want: "https://other/b"},
		{entry: "git@own:a", part: "git://[::1]/b", want: "https://[::1]/b"},
		{entry: "git@own:a", part: "ssh://git@own:2222/b", want: "https://own/b"},
		{entry: "git@own:a", options: "credential_hosts: other", part: "git@other:b", want: "git@other:b"},
		{entry: "git@own:a", options: "credential_hosts: other", part: "ssh://git@other:2222/b", want: "https://other/b"},
		{entry: "git@own:a", options: "credential_hosts: 'other:2222'", part: "ssh://git@other:2222/b", want: "git@other:2222:/b"},

		{entry: "git@own:a", upstream: "https://mirror/", part: "https://upstream/b", want: "https://mirror/b"},
		{entry: "git@own:a", upstream: "git@own:mirrors/", part: "https://upstream/b", want: "git@own:mirrors/b"},
		{entry: "git@own:a", upstream: "git@mirror:", part: "https://upstream/b", want: "https://upstream/b"},
		{entry: "git@own:a", upstream: "/srv/", options: "submodule_dirs: /srv", part: "https://upstream/b", want: "https://upstream/b"},

		{entry: "/srv/a", options: "submodule_dirs: /srv/", part: "/srv/b", want: "/srv/b"},
		{entry: "/srv/a", options: "submodule_dirs: /srv", part: "/srv/deeper/b"},
		{entry: "/srv/a", options: "submodule_dirs: /srv", part: "/srv2/b"},
		{entry: "/srv/a", part: "/srv/b"},
		{entry: "https://own/a", options: "submodule_dirs: /srv", part: "file:///srv/b"},
	} {
		routes, err := routerFor(t, test.entry, test.options, test.upstream).Routes(test.part)
		var urls []string
		for _, route := range routes {
			if address := route.Address; address.Transport == giturl.SSH {
				route.URL = strings.Replace(address.Host+":"+address.Port+":"+address.Path, "::", ":", 1)
			}
			urls = append(urls, route.URL)
		}
		assert.Equal(t, test.want, strings.Join(urls, " "), "%+v", test)
		if test.want == "" {
			assert.ErrorIs(t, err, config.ErrLocalPath, "%+v", test)
		}
	}
}

func TestWhichServersGetCredentials(t *testing.T) {
	const listed = "credential_hosts: [Listed, 'ported:8443', '[::1]']"
	for _, test := range []struct {
		entry, options string
		servers        map[config.Access]string
	}{
		{"https://own/a", listed, map[config.Access]string{
			config.Own:       "https://own https://OWN:443/b git@own:b",
			config.Listed:    "https://listed git@listed:b https://ported:8443 https://[::1]",
			config.Anonymous: "http://own https://own:8443 https://own.evil https://sub.own https://own@evil http://listed https://listed:8443 https://ported /own",
		}},
		{"https://own/a", listed + ", insecure_auth: true", map[config.Access]string{config.Own: "http://own", config.Listed: "http://listed"}},
		{"http://own:8080/a", "", map[config.Access]string{config.Own: "http://own:8080 https://own", config.Anonymous: "http://own http://own:8081"}},
		{"/srv/a", "", map[config.Access]string{config.Anonymous: "/srv/a https://localhost git@localhost:a"}},
	} {
		router := routerFor(t, test.entry, test.options, "")
		for trust, servers := range test.servers {
			for server := range strings.FieldsSeq(servers) {
				assert.Equal(t, trust, router.AccessOf(server), "%s from %s", server, test.entry)
			}
		}
	}
}

func TestAnAnonymousSourceHasOnlyItsProxysLogin(t *testing.T) {
	source := firstRemote(t, "gitfs_remotes: ['https://own/a': [lfs: true, user: hunter2, password: hunter2, privkey: /hunter2, "+
		"passphrase: hunter2, client_cert: /hunter2, client_key: /hunter2, proxy: 'http://via:pass@proxy']]").Source.Anonymous()

	assert.NotContains(t, fmt.Sprintf("%+v", source), "hunter2")
	assert.Equal(t, "http://via:pass@proxy", source.Secrets.ProxyURL)
	assert.True(t, source.Guest, "or it would get .netrc")
}

func TestTheOptionsForDependencies(t *testing.T) {
	for options, problem := range map[string]string{
		"credential_hosts: 'https://host'": "must list hosts", "credential_hosts: '*.host'": "must list hosts",
		"credential_hosts: 'git@host'": "must list hosts", "credential_hosts: 'host:'": "must list hosts",
		"submodule_dirs: srv": "must list the absolute paths",
	} {
		assert.ErrorContains(t, parse(t, "gitfs_remotes: [/a: [submodules: true, %s]]", options).FileserverErr, problem, options)
	}
	assert.Contains(t, fmt.Sprint(parse(t, "gitfs_remotes: [/a: [credential_hosts: host, lfs: false]]").Warnings), "credential_hosts does nothing")

	key := func(global string) string { return firstRemote(t, "gitfs_remotes: [/a]\n%s", global).Source.StoreKey() }
	assert.Equal(t, key(""), key("gitsnap_lfs: false\ngitsnap_credential_hosts: host"))
	assert.NotEqual(t, key(""), key("gitsnap_lfs: true"))
}

func TestWhatOnlyLFSNeedsChangesNoKeyAndRefusesNoConfigByDefault(t *testing.T) {
	const entry = "gitfs_remotes: ['git@host:a.git']\n"
	source := firstRemote(t, entry+"gitfs_user: u\ngitfs_password: p\ngitsnap_ca_file: /ca\ngitsnap_credential_hosts: cdn").Source

	assert.Equal(t, firstRemote(t, entry).Source.StoreKey(), source.StoreKey())
	assert.Empty(t, source.Secrets.Password)
	assert.Equal(t, []string{"p", "/ca", "cdn"}, []string{source.ForLFS.Secrets.Password, source.ForLFS.CAFile, source.ForLFS.CredentialHosts[0]})

	parsed := parse(t, entry+"gitsnap_ca_file: relative")
	assert.NoError(t, parsed.FileserverErr)
	assert.Contains(t, fmt.Sprint(parsed.Warnings), "gitsnap_ca_file must be the absolute path")
}

func TestARepositoryThatAMinionChoseHasNoDependencies(t *testing.T) {
	for url, hasParts := range map[string]bool{"https://forge/ops/a.git": true, "https://host/other.git": false} {
		remotes := parse(t, onDemand+"gitsnap_submodules: true\ngitsnap_lfs: true", url).Remotes()
		assert.Equal(t, hasParts, remotes[len(remotes)-1].Source.IsComposed(), url)
	}
}

// FuzzRoutes holds any URL in a repository to the rules on local paths, on ssh and on relative URLs.
func FuzzRoutes(f *testing.F) {
	for _, parent := range []string{"https://host:8443/a%20b/a.git", "git@[::1]:/srv/a.git", "ssh://git@host:2222/~ops/a.git", "file:///srv/a.git"} {
		for _, raw := range []string{"../b.git", "../../lib//b.git/", "./b", "../%2e%2e/b.git", "../-b.git", "git@other:b.git", "https://user:hunter2@other/b.git", "ext::true"} {
			f.Add(parent, raw)
		}
	}
	f.Fuzz(func(t *testing.T, parent, raw string) {
		entry, err := config.Source{}.At(parent)
		if err != nil {
			return
		}
		url, err := giturl.Resolve(entry.URL, raw)
		if err != nil {
			return
		}
		part, err := config.Source{}.At(url)
		require.NoError(t, err)
		require.Zero(t, part.Secrets)
		if strings.HasPrefix(raw, "./") || strings.HasPrefix(raw, "../") {
			part.Address.Path = entry.Address.Path
			require.Equal(t, entry.Address, part.Address)
		}
		routes, _ := config.Router{Entry: entry, Reached: entry}.Routes(url)
		for _, route := range routes {
			require.NotEqual(t, giturl.Local, route.Address.Transport)
			if route.Address.Transport != giturl.HTTP {
				require.Equal(t, entry.Address.Hostname(), route.Address.Hostname())
			}
		}
	})
}
