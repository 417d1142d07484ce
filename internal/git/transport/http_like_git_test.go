package transport_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/gittest"
)

// httpSetup is a server, a home directory and an environment, in which both git and gitsnap list a repository's refs.
// Its texts may hold $url, $port, $proxy and the names that TestHTTPSetupsWorkAsInGit defines.
type httpSetup struct {
	name string
	// start is nil for https with a good certificate. Unless distrusts is set, git's config names its CA.
	start     func(http.Handler) *httptest.Server
	distrusts bool
	server    gittest.Middleware
	proxy     func(*testing.T) *gittest.Proxy
	// host and login go into $url, which is the entry unless remote is set.
	host, login, remote string
	gitconfig           string
	home                files
	env                 []string
	// options are the master's, and asGit is what stock would tell git of them.
	options, asGit string

	isProxied bool
	// refusal is part of gitsnap's error, if it is to fail. So must git then, unless differs says why not.
	refusal, differs string
}

func (s httpSetup) run(t *testing.T, repo *gittest.Repo, good func(http.Handler) *httptest.Server, names map[string]string) {
	if s.start == nil {
		s.start = good
	}
	server, proxy := repo.Serve(s.start), &gittest.Proxy{}
	server.Use(s.server)
	if s.proxy != nil {
		proxy = s.proxy(t)
	}
	served, _ := url.Parse(server.URL)
	own := map[string]string{
		"url": strings.Replace(server.URL, "127.0.0.1", s.login+cmp.Or(s.host, "127.0.0.1"), 1), "port": served.Port(), "proxy": proxy.Address, "$": "$",
	}
	expand := func(text string) string {
		return os.Expand(text, func(name string) string { return cmp.Or(own[name], names[name]) })
	}
	if !s.distrusts {
		s.gitconfig = "[http]\nsslCAInfo = $ca\n" + s.gitconfig
	}
	home := files{".gitconfig": expand("[http]\ncurloptResolve = " + gittest.ProxiedHost + ":$port:127.0.0.1\n" + s.gitconfig + "\n")}
	for name, content := range s.home {
		home[name] = expand(content)
	}
	gittest.Home(t, home)
	for _, variable := range s.env {
		name, value, _ := strings.Cut(expand(variable), "=")
		t.Setenv(name, value)
	}
	remote := expand(cmp.Or(s.remote, "$url"))

	git := exec.Command("git", "-c", expand(cmp.Or(s.asGit, "a.b=c")), "ls-remote", remote, "refs/heads/master")
	git.Dir, git.Env = "/", append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
	said, gitErr := git.CombinedOutput()
	gitPassed := proxy.Passed.Swap(0)
	listed, err := listMaster(t, fmt.Sprintf("gitfs_remotes: [%q]\n%s", remote, expand(s.options)))

	if s.refusal == "" {
		require.NoError(t, err)
		assert.Equal(t, names["commit"], listed)
		assert.Equal(t, s.isProxied, proxy.Passed.Load() > 0, "whether it took the proxy")
	} else {
		require.ErrorContains(t, err, expand(s.refusal))
		assert.NotContains(t, err.Error(), "hunter2")
	}
	if s.differs == "" {
		require.Equal(t, err == nil, gitErr == nil && strings.Contains(string(said), names["commit"]), "git said: %s", said)
		assert.True(t, err != nil || s.isProxied == (gitPassed > 0), "git took another way")
	}
}

// listMaster returns the commit of master, as a worker would list it.
func listMaster(t *testing.T, options string) (string, error) {
	parsed := config.Parse(gittest.Options(t, "%s", options))
	require.NoError(t, parsed.FileserverErr)
	source, client := parsed.Fileserver.Remotes[0].Source, transport.NewClient()
	defer client.ForgetSecrets()
	conn, err := client.Connect(source)
	if err != nil {
		return "", client.Scrub(err)
	}
	defer conn.HangUp()
	listing, err := conn.List(source.Refspecs)
	if err != nil {
		return "", client.Scrub(err)
	}
	return listing.Refs["refs/heads/master"].String(), nil
}

// only serves the requests that it accepts.
func only(accepts func(*http.Request) bool) gittest.Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if accepts(r) {
			git.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}
}

func wantsHeader(name string, values ...string) gittest.Middleware {
	return only(func(r *http.Request) bool { return slices.Equal(r.Header[name], values) })
}

func says(status int, contentType, text string) gittest.Middleware {
	return gittest.WithHeader("Content-Type", contentType, gittest.Answer(status, text))
}

// moved redirects all that is under /old to the repository.
func moved(next gittest.Middleware) gittest.Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if rest, isOld := strings.CutPrefix(r.URL.RequestURI(), "/old"); isOld {
			http.Redirect(w, r, "/repo.git"+rest, http.StatusMovedPermanently)
		} else {
			next(w, r, git)
		}
	}
}

func TestHTTPSetupsWorkAsInGit(t *testing.T) {
	defer func(usual *net.Resolver) { net.DefaultResolver = usual }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no test asks a name server")
	}}
	repo, ca := gittest.NewRepo(t, files{"f": "1"}), gittest.NewAuthority(t)
	pair := ca.Issue()
	leaf, err := x509.ParseCertificate(pair.Certificate[0])
	require.NoError(t, err)
	pin := sha256.Sum256(leaf.RawSubjectPublicKeyInfo)
	names := map[string]string{
		"commit": repo.Head(), "path": repo.Path, "ca": ca.File, "ca_dir": filepath.Dir(ca.File), "pin": base64.StdEncoding.EncodeToString(pin[:]),
		"pin_file": gittest.FileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: leaf.RawSubjectPublicKeyInfo}))),
	}
	names["cert"], names["key"] = gittest.PEMFiles(t, ca.Issue())
	require.NoError(t, exec.Command("sh", "-c", `ln -s "$0" "$1/$(openssl x509 -noout -hash -in "$0").0"`, ca.File, names["ca_dir"]).Run())

	for kind, setups := range map[string][]httpSetup{
		"tls": tlsSetups(t, ca, names), "proxy": proxySetups(t, ca), "config": configSetups(), "login": loginSetups(),
	} {
		for _, setup := range setups {
			t.Run(kind+"/"+setup.name, func(t *testing.T) { setup.run(t, repo, gittest.WithTLS(pair), names) })
		}
	}
}

func wantsCertificateOf(ca *gittest.Authority) func(*tls.Config) {
	return func(c *tls.Config) { c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool() }
}

func tlsSetups(t *testing.T, ca *gittest.Authority, names map[string]string) []httpSetup {
	const (
		legacy = "gitsnap_legacy_crypto: true"
		weak   = "gitsnap weakens no check by default"
		byTLS  = "git's verdict depends on its TLS library"
	)
	onlyCN := func(name string) func(*x509.Certificate) {
		return func(c *x509.Certificate) { c.Subject.CommonName, c.DNSNames, c.IPAddresses = name, nil, nil }
	}
	expired := func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	constrained := gittest.NewAuthority(t, "example.com")
	sha1 := ca.Issue(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 })
	names["sha1"], _ = gittest.PEMFiles(t, sha1)
	serve := gittest.WithTLS
	upTo := func(version uint16) func(*tls.Config) {
		return func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, version }
	}
	cn, tls10 := serve(ca.Issue(onlyCN("localhost"))), serve(ca.Issue(), upTo(tls.VersionTLS10))
	rsaExchange := serve(ca.IssueFor(rsaKey), upTo(tls.VersionTLS12), func(c *tls.Config) { c.CipherSuites = []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256} })
	mutual := serve(ca.Issue(), wantsCertificateOf(ca))

	return []httpSetup{
		{name: "a private CA"},
		{name: "an unknown CA", distrusts: true, refusal: "give it as ca_file"},
		{name: "GIT_SSL_CAINFO", distrusts: true, env: []string{"GIT_SSL_CAINFO=$ca"}},
		{name: "sslCAPath", distrusts: true, gitconfig: "sslCAPath = $ca_dir"},
		{name: "GIT_SSL_CAPATH", distrusts: true, env: []string{"GIT_SSL_CAPATH=$ca_dir"}},
		{name: "sslVerify off", distrusts: true, gitconfig: "sslVerify = false", refusal: "heeds only ssl_verify", differs: weak},
		{name: "a negative serial", start: serve(ca.IssueWithNegativeSerial())},
		{name: "expired", start: serve(ca.Issue(expired)), refusal: "Renew it"},
		{name: "for another host", start: serve(ca.Issue(func(c *x509.Certificate) { c.IPAddresses = nil })), refusal: "a name that the certificate has"},

		{name: "only a CN", start: cn, host: "localhost", refusal: "legacy_crypto: true", differs: weak},
		{name: "only a CN, allowed", start: cn, host: "localhost", options: legacy},
		{name: "an address as the CN", start: serve(ca.Issue(onlyCN("127.0.0.1"))), refusal: "legacy_crypto: true", differs: byTLS},
		{name: "an address as the CN, allowed", start: serve(ca.Issue(onlyCN("127.0.0.1"))), options: legacy, differs: byTLS},
		{name: "a wildcard as the CN", start: serve(ca.Issue(onlyCN("*.corp.localhost"))), host: gittest.ProxiedHost, options: legacy},
		{name: "another host's CN", start: cn, options: legacy, refusal: "not trusted"},
		{name: "the CN of an unknown CA", start: cn, host: "localhost", distrusts: true, options: legacy, refusal: "give it as ca_file"},
		{name: "an expired CN", start: serve(ca.Issue(onlyCN("localhost"), expired)), host: "localhost", options: legacy, refusal: "Renew it"},
		{
			name: "a CN beside other names", host: "localhost", options: legacy, refusal: "not trusted",
			start: serve(ca.Issue(onlyCN("localhost"), func(c *x509.Certificate) { c.DNSNames = []string{"other.example.com"} })),
		},
		{
			name: "a CN that its CA may not certify", start: serve(constrained.Issue(onlyCN("localhost"))), host: "localhost",
			gitconfig: "sslCAInfo = " + constrained.File, options: legacy, refusal: "not permitted", differs: byTLS,
		},

		{name: "TLS 1.0", start: tls10, refusal: "legacy_crypto: true", differs: byTLS},
		{name: "TLS 1.0, allowed", start: tls10, options: legacy, differs: byTLS},
		{name: "RSA key exchange", start: rsaExchange, refusal: "legacy_crypto: true", differs: weak},
		{name: "RSA key exchange, allowed", start: rsaExchange, options: legacy},
		{name: "signed with SHA-1", start: serve(sha1), options: legacy, refusal: "the server's own certificate as ca_file", differs: byTLS},
		{name: "signed with SHA-1, and trusted itself", start: serve(sha1), options: "gitsnap_ca_file: $sha1", differs: byTLS},
		{name: "sslVersion", start: serve(ca.Issue(), upTo(tls.VersionTLS12)), gitconfig: "sslVersion = tlsv1.3", refusal: "http.sslVersion"},
		{name: "https to a plain port", start: httptest.NewServer, remote: "https://127.0.0.1:$port/repo.git", refusal: "does not speak TLS"},

		{name: "a pinned key", gitconfig: `pinnedPubkey = "sha256//b3RoZXI=;sha256//$pin"`},
		{name: "a pinned key in a file", gitconfig: "pinnedPubkey = $pin_file"},
		{name: "another key than the pinned", start: serve(ca.Issue()), gitconfig: "pinnedPubkey = sha256//$pin", refusal: "http.pinnedPubkey"},
		{
			name: "another key than the pinned, unverified", start: serve(ca.Issue()), gitconfig: "pinnedPubkey = $pin_file",
			options: "gitfs_ssl_verify: false", asGit: "http.sslVerify=false", refusal: "http.pinnedPubkey",
		},
		{name: "a client certificate", start: mutual, gitconfig: "sslCert = $cert\nsslKey = $key"},
		{name: "no client certificate", start: mutual, refusal: "wants a client certificate"},
	}
}

func proxySetups(t *testing.T, ca *gittest.Authority) []httpSetup {
	with := func(start func(http.Handler) *httptest.Server, middleware gittest.Middleware) func(*testing.T) *gittest.Proxy {
		return func(t *testing.T) *gittest.Proxy { return gittest.NewProxy(t, start, middleware) }
	}
	challenge := func(scheme string) gittest.Middleware {
		return gittest.WithHeader("Proxy-Authenticate", scheme, gittest.Answer(http.StatusProxyAuthRequired, ""))
	}
	withLogin := with(httptest.NewServer, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if user, password, _ := r.BasicAuth(); user+":"+password == "via:hunter2" {
			pass.ServeHTTP(w, r)
		} else {
			challenge(`Basic realm="proxy"`)(w, r, pass)
		}
	})
	own := gittest.NewAuthority(t)
	overTLS := with(gittest.WithTLS(own.Issue(), wantsCertificateOf(ca)), nil)
	const option, asGit = "gitfs_proxy: $proxy", "http.proxy=$proxy"
	exempt := func(list string) []string { return []string{"https_proxy=$proxy", "NO_PROXY=" + list} }

	setups := []httpSetup{
		{name: "the option", options: option, asGit: asGit, isProxied: true},
		{name: "the option, for loopback", host: "127.0.0.1", options: option, asGit: asGit, isProxied: true},
		{name: "the option and NO_PROXY", options: option, asGit: asGit, env: []string{"NO_PROXY=corp.localhost"}},
		{name: "the option and an address in NO_PROXY", host: "127.0.0.1", options: option, asGit: asGit, env: []string{"no_proxy=127.0.0.1"}},
		{name: "the option and a network in NO_PROXY", host: "127.0.0.1", options: option, asGit: asGit, env: []string{"no_proxy=127.0.0.0/8"}},
		{name: "the option, and none for the URL", options: option, asGit: asGit, gitconfig: "[http \"$url\"]\nproxy ="},
		{name: "the option, and none in general", options: option, asGit: asGit, gitconfig: "proxy =", isProxied: true},
		{name: "git's", gitconfig: "proxy = $proxy", isProxied: true},
		{name: "git's, for plain http", start: httptest.NewServer, gitconfig: "proxy = $proxy", isProxied: true},
		{name: "git's, for loopback", host: "127.0.0.1", gitconfig: "proxy = $proxy", differs: "only the option sends loopback to a proxy"},
		{name: "none for the URL", gitconfig: "[http \"$url\"]\nproxy = \"\"", env: []string{"https_proxy=$proxy"}},
		{name: "none at all", gitconfig: "proxy =", env: []string{"ALL_PROXY=$proxy"}},
		{name: "lower case first", env: []string{"https_proxy=$proxy", "HTTPS_PROXY=127.0.0.1:1"}, isProxied: true},
		{name: "an empty variable", env: []string{"https_proxy=", "HTTPS_PROXY=$proxy", "ALL_PROXY=$proxy"}},
		{name: "http_proxy is not for https", env: []string{"http_proxy=$proxy"}},
		{name: "no_proxy first", env: append(exempt("other"), "no_proxy=localhost")},
		{name: "NO_PROXY with a dot before the host", env: exempt("." + gittest.ProxiedHost)},
		{name: "NO_PROXY with a dot behind it", env: exempt("CORP.localhost.")},
		{name: "NO_PROXY with spaces", env: exempt("a.example.com , corp.localhost")},
		{name: "NO_PROXY for all", env: exempt("*")},
		{name: "NO_PROXY with part of a label", env: exempt("orp.localhost"), isProxied: true},
		{name: "NO_PROXY with a star and a port", env: exempt("*.corp.localhost:$port"), differs: "pygit2 takes both"},
		{name: "NO_PROXY with another port", env: exempt("corp.localhost:1"), isProxied: true},

		{name: "a login", proxy: withLogin, gitconfig: "proxy = via:hunter2@$proxy", isProxied: true},
		{name: "a wrong login", proxy: withLogin, gitconfig: "proxy = other:hunter2@$proxy", refusal: "the proxy wants another login"},
		{
			name: "a password from a helper", proxy: withLogin, gitconfig: "proxy = http://via@$proxy\n[credential]\nhelper = store",
			home: files{".git-credentials": "http://via:hunter2@$proxy\n"}, isProxied: true,
		},
		{name: "only Kerberos", proxy: with(httptest.NewServer, challenge("Negotiate")), gitconfig: "proxy = $proxy", refusal: "cannot log in to one with Kerberos"},
		{name: "a barred host", proxy: with(httptest.NewServer, gittest.Answer(403, "")), gitconfig: "proxy = $proxy", refusal: "the proxy did not connect to"},
		{
			name: "only for git", gitconfig: "proxy = $proxy", isProxied: true,
			proxy: with(httptest.NewServer, only(func(r *http.Request) bool { return strings.HasPrefix(r.UserAgent(), "git/") })),
		},
		{
			name: "over TLS", proxy: overTLS, isProxied: true,
			gitconfig: "proxy = https://$proxy\nproxySSLCert = $cert\nproxySSLKey = $key\npinnedPubkey = sha256//$pin\nproxySSLCAInfo = " + own.File,
		},
		{name: "over TLS, of an unknown CA", proxy: overTLS, gitconfig: "proxy = https://$proxy", refusal: "http.proxySSLCAInfo"},
		{name: "socks5h", proxy: gittest.NewSOCKSProxy, env: []string{"ALL_PROXY=socks5h://$proxy"}, isProxied: true},
		{name: "socks5", proxy: gittest.NewSOCKSProxy, gitconfig: "proxy = socks5://$proxy", isProxied: true},
		{name: "socks4", gitconfig: "proxy = socks4://127.0.0.1:1", refusal: "is not http, https or socks5"},
	}
	for i := range setups {
		setups[i].host = cmp.Or(setups[i].host, gittest.ProxiedHost)
		if setups[i].proxy == nil {
			setups[i].proxy = with(httptest.NewServer, nil)
		}
	}
	return setups
}

func configSetups() []httpSetup {
	const forURL = "\n[http \"$url\"]\n"
	cookie := func(line string) files { return files{"cookies": "# Netscape HTTP Cookie File\n\n" + line + "\n"} }
	const cookieFile = "cookieFile = ~/cookies"
	hasCookie, hasNone := wantsHeader("Cookie", "o=git-ops=1//hunter2"), wantsHeader("Cookie")
	open := only(func(*http.Request) bool { return true })

	return []httpSetup{
		{name: "two headers", gitconfig: "extraHeader = X-A: 1\nextraHeader = X-A: 2", server: wantsHeader("X-A", "1", "2")},
		{name: "headers for all and for the URL", gitconfig: "extraHeader = X-A: 1" + forURL + "extraHeader = X-A: 2", server: wantsHeader("X-A", "1", "2")},
		{name: "a general header after a special one", gitconfig: forURL + "extraHeader = X-A: 1\n[http]\nextraHeader = X-A: 2", server: wantsHeader("X-A", "1")},
		{name: "headers that are reset", gitconfig: "extraHeader = X-A: 1\nextraHeader =\nextraHeader = X-A: 2", server: wantsHeader("X-A", "2")},
		{name: "a header without a value", gitconfig: "extraHeader = X-A:", server: wantsHeader("X-A")},
		{name: "a header for another path", gitconfig: "[http \"https://127.0.0.1:$port/repo\"]\nextraHeader = X-A: 1", server: wantsHeader("X-A")},
		{name: "a header for a user", login: "ops@", gitconfig: forURL + "extraHeader = X-A: 1", server: wantsHeader("X-A", "1")},
		{name: "a Host header", gitconfig: "extraHeader = Host: inner", server: only(func(r *http.Request) bool { return r.Host == "inner" })},
		{
			name: "config in the environment", server: wantsHeader("X-A", "1"),
			env: []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader", "GIT_CONFIG_VALUE_0=X-A: 1"},
		},
		{name: "userAgent", gitconfig: "userAgent = ours", server: wantsHeader("User-Agent", "ours")},
		{name: "curloptResolve", host: gittest.ProxiedHost},

		{name: "a cookie", gitconfig: cookieFile, home: cookie("127.0.0.1\tFALSE\t/\tTRUE\t2147483647\to\tgit-ops=1//hunter2"), server: hasCookie},
		{
			name: "a cookie for a domain", host: gittest.ProxiedHost, gitconfig: cookieFile, server: hasCookie,
			home: cookie("#HttpOnly_.corp.localhost\tTRUE\t/repo.git\tFALSE\t0\to\tgit-ops=1//hunter2\r"),
		},
		{name: "a cookie as a header", gitconfig: cookieFile, home: cookie("Set-Cookie: o=git-ops=1//hunter2; domain=127.0.0.1; path=/"), server: hasCookie},
		{name: "another host's cookie", host: gittest.ProxiedHost, gitconfig: cookieFile, home: cookie("corp.localhost\tFALSE\t/\tTRUE\t0\to\t1"), server: hasNone},
		{name: "an expired cookie", gitconfig: cookieFile, home: cookie("127.0.0.1\tFALSE\t/\tTRUE\t1\to\t1"), server: hasNone},
		{name: "a missing cookie file", gitconfig: cookieFile},
		{
			name: "a cookie that a redirect sets", remote: "https://127.0.0.1:$port/old", gitconfig: cookieFile,
			server: gittest.WithHeader("Set-Cookie", "o=git-ops=1//hunter2; Path=/", moved(hasCookie)),
		},

		{name: "a redirect", remote: "https://127.0.0.1:$port/old", server: moved(open)},
		{name: "redirects off", remote: "https://127.0.0.1:$port/old", gitconfig: "followRedirects = no", server: moved(open), refusal: "http.followRedirects"},

		{name: "insteadOf on a path", remote: "/srv/gone/repo.git", gitconfig: "[url \"https://127.0.0.1:$port/\"]\ninsteadOf = /srv/gone/"},
		{name: "insteadOf to a path", remote: "https://127.0.0.1:1/a", gitconfig: "[url \"$path\"]\ninsteadOf = https://127.0.0.1:1/a"},
		{name: "insteadOf with a user", remote: "https://ops@127.0.0.1:1/repo.git", gitconfig: "[url \"https://127.0.0.1:$port\"]\ninsteadOf = https://ops@127.0.0.1:1"},
		{name: "insteadOf with a last slash", remote: "https://127.0.0.1:1/a/", gitconfig: "[url \"$url\"]\ninsteadOf = https://127.0.0.1:1/a/"},
		{
			name: "insteadOf from ssh, with the options for https", remote: "git@127.0.0.1:repo.git", distrusts: true,
			gitconfig: "[url \"https://127.0.0.1:$port/\"]\ninsteadOf = git@127.0.0.1:", server: gittest.RequireLogin("ops", "hunter2"),
			options: "gitsnap_ca_file: $ca\ngitfs_user: ops\ngitfs_password: hunter2\ngitsnap_lfs: false", differs: "git has no such options",
		},
		{
			name: "insteadOf from ssh to plain http", start: httptest.NewServer, remote: "git@127.0.0.1:repo.git",
			gitconfig: "[url \"http://127.0.0.1:$port/\"]\ninsteadOf = git@127.0.0.1:", server: gittest.RequireLogin("ops", "hunter2"),
			options: "gitfs_user: ops\ngitfs_password: hunter2", refusal: "insecure_auth",
		},
	}
}

func neverInTheClear(next gittest.Middleware) gittest.Middleware {
	return func(w http.ResponseWriter, r *http.Request, git http.Handler) {
		if _, _, isBasic := r.BasicAuth(); isBasic {
			w.WriteHeader(http.StatusBadRequest)
		} else {
			next(w, r, git)
		}
	}
}

func loginSetups() []httpSetup {
	private := gittest.RequireLogin("ops", "hunter2")
	helper := func(answer string) string {
		return "[credential]\nhelper = \"!f() { printf '" + answer + "'; }; f\""
	}
	good := helper(`username=ops\\npassword=hunter2\\n`)
	const sso = "The organization enforces SAML SSO.\nVisit https://forge.example.com/sso"

	return []httpSetup{
		{name: "none", server: private, refusal: "the server wants a login"},
		{name: "in the URL", login: "ops:hunter2@", server: private},
		{name: "a token in the URL", login: "hunter2@", server: gittest.RequireLogin("hunter2", ""), env: []string{"GIT_ASKPASS=true"}},
		{name: "netrc", home: files{".netrc": "machine 127.0.0.1 login ops password hunter2"}, server: private},
		{name: "a helper", gitconfig: good, server: private},
		{name: "a helper with a token as the name", gitconfig: helper(`username=hunter2\\npassword=\\n`), server: gittest.RequireLogin("hunter2", "")},
		{name: "a helper that fails", gitconfig: helper(`hunter2\\n`), server: private, refusal: "gitsnap_pass_env"},
		{name: "a helper behind a stale netrc", gitconfig: good, home: files{".netrc": "machine 127.0.0.1 login old password stale"}, server: private},
		{name: "a helper after a redirect", remote: "https://127.0.0.1:$port/old", gitconfig: good, server: moved(private)},
		{
			name: "a helper by path", gitconfig: "[credential]\nhelper = store\nuseHttpPath = true", server: private,
			home: files{".git-credentials": "https://ops:other@127.0.0.1:$port/other.git\nhttps://ops:hunter2@127.0.0.1:$port/repo.git\n"},
		},
		{name: "a bearer token", gitconfig: "extraHeader = Authorization: Bearer hunter2", server: wantsHeader("Authorization", "Bearer hunter2")},
		{name: "a bearer token that is refused", gitconfig: "extraHeader = Authorization: Bearer hunter2", server: private, refusal: "http.extraHeader"},
		{
			name: "proactiveAuth", gitconfig: "proactiveAuth = basic\n" + good, differs: "git has it since 2.46",
			server: only(func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }),
		},
		{name: "Digest", login: "ops:hunter2@", server: neverInTheClear(gittest.RequireDigest("ops", "hunter2"))},
		{name: "Digest, with a helper", gitconfig: good, server: gittest.RequireDigest("ops", "hunter2")},
		{name: "Digest, with a wrong password", login: "ops:hunter2@", server: gittest.RequireDigest("ops", "other"), refusal: "authentication failed"},
		{name: "NTLM", login: "CORP%5Cops:hunter2@", server: neverInTheClear(gittest.RequireNTLM("CORP", "ops", "hunter2"))},
		{
			name: "NTLM beside Basic, which is for tokens", login: "CORP%5Cops:hunter2@",
			server: gittest.WithHeader("WWW-Authenticate", `Basic realm="tfs"`, gittest.RequireNTLM("CORP", "ops", "hunter2")),
		},
		{name: "NTLM, with a wrong password", login: "CORP%5Cops:hunter2@", server: gittest.RequireNTLM("CORP", "ops", "other"), refusal: "authentication failed"},
		{name: "NTLM, without a login", server: gittest.RequireNTLM("CORP", "ops", "other"), refusal: "the server wants a login"},
		{
			name: "only Kerberos", login: "ops:hunter2@", refusal: "the server takes only Kerberos",
			server: gittest.WithHeader("WWW-Authenticate", "Negotiate", gittest.Answer(401, "")),
		},

		{name: "a refusal with a reason", server: says(403, "text/plain; charset=utf-8", sso), refusal: `"The organization enforces SAML SSO. Visit https://forge.example.com/sso"`},
		{name: "a reason for not finding it", server: says(404, "text/plain", "The project was moved"), refusal: `(HTTP 404), with the words "The project was moved"`},
		{name: "a page for browsers", server: says(403, "text/html", "<html>"), refusal: "access denied (HTTP 403). Check"},
		{
			name: "a reason that holds the password", login: "ops:hunter2%22%20%20x@", refusal: `"ops:*** is wrong"`,
			server: gittest.WithHeader("WWW-Authenticate", "Basic", says(401, "text/plain", `ops:hunter2"  x is wrong`)),
		},
		{
			name: "a reason that holds a cookie and a header", server: says(403, "text/plain", "hunter2-a hunter2-b"), refusal: `"*** ***"`,
			gitconfig: "cookieFile = ~/cookies\nextraHeader = X-Token: hunter2-a\nextraHeader = X-A: 1", home: files{"cookies": "127.0.0.1\tFALSE\t/\tTRUE\t0\to\thunter2-b\n"},
		},
	}
}
