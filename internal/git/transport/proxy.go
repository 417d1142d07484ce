package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"gitsnap/internal/fault"
)

const fixProxy = "Check the proxy option, git's http.proxy and the master's https_proxy variable."

var usualPorts = map[string]string{"http": "80", "https": "443"}

// addProxy leaves the way to a server direct unless a proxy is set for it.
func (n *network) addProxy(way *http.Transport, target *url.URL) error {
	text := n.chooseProxy(target)
	if text == "" || isExempt(target, firstSet("no_proxy", "NO_PROXY")) {
		return nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	switch {
	case err != nil || proxy.Host == "":
		return fault.New(fault.Transient, "git's http.proxy, or the master's proxy variable, is not a valid URL",
			"Write it as http://proxy.example.com:3128, with any password percent-encoded.")
	case !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme):
		return fault.New(fault.Transient, fmt.Sprintf("the proxy's scheme %.20q is not http, https or socks5", proxy.Scheme), fixProxy)
	}
	n.addProxyPassword(proxy)
	if proxy.Scheme == "https" {
		// net/http would use the server's CA, pinned key and client certificate for the proxy too.
		security, err := n.security.forProxy(proxy.Hostname())
		if err != nil {
			return err
		}
		proxy.Scheme, proxy.Host = "http", net.JoinHostPort(proxy.Hostname(), portOf(proxy))
		way.DialContext = n.dialTLSProxy(security)
	}
	way.Proxy, way.ProxyConnectHeader = http.ProxyURL(proxy), http.Header{"User-Agent": {n.git.userAgent()}}
	way.OnProxyConnectResponse = refusedTunnel
	return nil
}

// chooseProxy ranks the settings as stock does, which writes the option into the repository's http.proxy.
func (n *network) chooseProxy(target *url.URL) string {
	fromGit, isInGit := n.git["http.proxy"]
	host := target.Hostname()
	switch option := n.source.Secrets.ProxyURL; {
	case fromGit == "" && n.git[proxyByURL] != "":
		return ""
	case option != "":
		return option
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return ""
	case isInGit:
		return fromGit
	}
	variable := target.Scheme + "_proxy"
	return firstSet(variable, strings.ToUpper(variable), "all_proxy", "ALL_PROXY")
}

// firstSet returns the value of the first variable that is set, even if that is empty.
func firstSet(names ...string) string {
	for _, name := range names {
		if value, isSet := os.LookupEnv(name); isSet {
			return value
		}
	}
	return ""
}

func portOf(target *url.URL) string { return cmp.Or(target.Port(), usualPorts[target.Scheme]) }

// isExempt reads a NO_PROXY list as curl does, and also takes a port and a leading star, as pygit2 does.
func isExempt(target *url.URL, list string) bool {
	host := strings.TrimSuffix(strings.ToLower(target.Hostname()), ".")
	address, _ := netip.ParseAddr(host)
	entries := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return slices.ContainsFunc(entries, func(entry string) bool {
		if name, port, err := net.SplitHostPort(entry); err == nil && port == portOf(target) {
			entry = name
		}
		if entry == "*" {
			return true
		}
		if address.IsValid() {
			named, _ := netip.ParseAddr(strings.Trim(entry, "[]"))
			network, _ := netip.ParsePrefix(entry)
			return named == address || network.Contains(address)
		}
		domain := strings.Trim(strings.TrimPrefix(entry, "*."), ".")
		return host == domain || strings.HasSuffix(host, "."+domain)
	})
}

// addProxyPassword asks git's credential helpers for it, if the proxy's URL has only a user.
func (n *network) addProxyPassword(proxy *url.URL) {
	user := proxy.User.Username()
	password, hasPassword := proxy.User.Password()
	if user != "" && !hasPassword {
		if stored := helperLogin(&url.URL{Scheme: proxy.Scheme, Host: proxy.Host}, user); stored != nil {
			password, proxy.User = stored.password, url.UserPassword(user, stored.password)
		}
	}
	if password != "" {
		n.secrets.add(password, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	}
}

func (n *network) dialTLSProxy(security *tls.Config) func(ctx context.Context, kind, address string) (net.Conn, error) {
	return func(ctx context.Context, kind, address string) (net.Conn, error) {
		conn, err := n.dial(ctx, kind, address)
		if err != nil {
			return nil, err
		}
		secured := tls.Client(conn, security)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, fault.New(fault.Transient, "cannot reach the proxy over TLS ("+err.Error()+")",
				"Give its CA as git's http.proxySSLCAInfo, and any client certificate as http.proxySSLCert.")
		}
		return secured, nil
	}
}

func refusedTunnel(_ context.Context, _ *url.URL, request *http.Request, response *http.Response) error {
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return proxyLoginRefusal(response)
	}
	return fault.New(fault.Transient, fmt.Sprintf("the proxy did not connect to %s (HTTP %d)", request.Host, response.StatusCode),
		"Check that the proxy allows that host and can reach it, or add the host to the master's NO_PROXY.")
}

func proxyLoginRefusal(response *http.Response) *fault.Error {
	if offered := offeredSchemes(response.Header.Values("Proxy-Authenticate")); !slices.Contains(offered, basicScheme) {
		return fault.New(fault.Rejected, fmt.Sprintf("the proxy takes no Basic login, and gitsnap cannot log in to one with %s (HTTP 407)", offered[0]),
			"Have it accept a Basic login, or put a local proxy in between that logs in for the master.")
	}
	return fault.New(fault.Rejected, "the proxy wants another login (HTTP 407)",
		"Give it in the proxy's URL, as in http://user:password@proxy.example.com:3128.")
}
