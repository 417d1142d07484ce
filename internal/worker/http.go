package worker

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"gitsnap/internal/config"
)

func connectHTTP(source config.Source) (session, error) {
	origin, err := url.Parse(source.URL)
	if err != nil {
		return nil, err
	}
	network := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: source.SkipTLSVerify},
	}
	if source.Secrets.ProxyURL != "" {
		network.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(source.Secrets.ProxyURL) }
	}
	login := &loginTransport{
		network:  network,
		origin:   origin,
		user:     cmp.Or(source.User, source.Secrets.Token),
		password: source.Secrets.Password,
	}
	endpoint, err := transport.NewEndpoint(source.URL)
	if err != nil {
		return nil, err
	}
	// go-git decodes the path and would then send it as it is.
	endpoint.Path = origin.EscapedPath()
	return githttp.NewClient(&http.Client{Transport: login}).NewUploadPackSession(endpoint, nil)
}

// loginTransport sends credentials as git does: only after the configured
// host has asked for them. gitfs_password covers every remote, and must not
// reach the host of a public one.
type loginTransport struct {
	network        http.RoundTripper
	origin         *url.URL
	user, password string
	challenged     bool
}

func (t *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	mayLogIn := (t.user != "" || t.password != "") && t.isOrigin(request.URL)
	response, err := t.send(request, mayLogIn && t.challenged)
	if err == nil && response.StatusCode == http.StatusUnauthorized && mayLogIn && !t.challenged {
		_ = response.Body.Close()
		t.challenged = true
		response, err = t.send(request, true)
	}
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	_ = response.Body.Close()
	return nil, t.refusal(request.URL, response.StatusCode, mayLogIn)
}

func (t *loginTransport) send(request *http.Request, logIn bool) (*http.Response, error) {
	if logIn {
		request = request.Clone(request.Context())
		request.SetBasicAuth(t.user, t.password)
		if request.GetBody != nil {
			var err error
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	return t.network.RoundTrip(request)
}

// isOrigin accepts the configured host and port, and its upgrade from http to https.
func (t *loginTransport) isOrigin(target *url.URL) bool {
	return strings.EqualFold(target.Host, t.origin.Host) && (target.Scheme == t.origin.Scheme || target.Scheme == "https")
}

func (t *loginTransport) refusal(target *url.URL, status int, hasLogin bool) *Failure {
	const options = "the remote's user and password (gitfs_user and gitfs_password, or their git_pillar_ twins)."
	switch {
	case status == http.StatusUnauthorized && hasLogin:
		return &Failure{Rejected, "authentication failed (HTTP 401)", "Check " + options}
	case status == http.StatusUnauthorized && !t.isOrigin(target):
		return &Failure{Transient, "redirected to " + target.Host + ", which wants a login (HTTP 401)",
			"Credentials go only to the configured host, so put the new URL in the config."}
	case status == http.StatusUnauthorized:
		return &Failure{Transient, "the server wants a login (HTTP 401)", "Set " + options}
	case status == http.StatusForbidden:
		return &Failure{Rejected, "access denied (HTTP 403)", fixURL}
	case status == http.StatusNotFound:
		return &Failure{Transient, "repository not found (HTTP 404)", fixURL}
	}
	return &Failure{Transient, fmt.Sprintf("the server answered HTTP %d %s", status, http.StatusText(status)),
		"Check the git server and any proxy on the way."}
}
