package worker

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"gitsnap/internal/config"
)

const (
	listingPath = "/info/refs"
	// Some servers take any other client for a browser, and send it to a login page.
	userAgent = "git/2.0 (gitsnap)"
)

func connectHTTP(source config.Source, git gitConfig, secrets *secretSet, lines *lineGuard) (session, error) {
	t := &loginTransport{source: source, secrets: secrets, lines: lines, accepted: map[string]*login{}, extraHeader: git["http.extraheader"]}
	secrets.add(t.extraHeader[strings.LastIndexAny(t.extraHeader, ": ")+1:])
	var err error
	if t.origin, err = url.Parse(source.URL); err != nil {
		return nil, err
	}
	if t.network, err = newNetwork(source, git, secrets); err != nil {
		return nil, err
	}
	if t.configured, err = configuredLogin(source); err != nil {
		return nil, err
	}
	endpoint, err := transport.NewEndpoint(source.URL)
	if err != nil {
		return nil, err
	}
	// go-git decodes the path and would then send it as it is.
	endpoint.Path = t.origin.EscapedPath()
	inner, err := githttp.NewClient(&http.Client{Transport: t}).NewUploadPackSession(endpoint, nil)
	return httpSession{inner, t.network}, err
}

type httpSession struct {
	session
	network *network
}

func (s httpSession) hangUp() { s.network.closeAll() }

// loginTransport sends credentials as git does: only after a host has asked
// for them. gitfs_password covers every remote, and must not reach the host of a public one.
type loginTransport struct {
	network     *network
	source      config.Source
	origin      *url.URL
	configured  *login
	extraHeader string
	secrets     *secretSet
	lines       *lineGuard
	// accepted holds the login that each scheme and host took.
	accepted map[string]*login
}

func (t *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Scheme + "://" + request.URL.Host
	sent := t.accepted[host]
	response, err := t.send(request, sent)
	if sent == nil && err == nil && response.StatusCode == http.StatusUnauthorized {
		for sent = range t.logins(request.URL) {
			_ = response.Body.Close()
			if response, err = t.send(request, sent); err != nil || response.StatusCode != http.StatusUnauthorized {
				t.accepted[host] = sent
				break
			}
		}
	}
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode >= http.StatusBadRequest:
		_ = response.Body.Close()
		return nil, t.refusal(request, response, sent)
	}
	readBodyFrom(t.lines.wrap(response.Body), response)
	if response.StatusCode == http.StatusOK && request.Method == http.MethodGet {
		return refuseDumbListing(response)
	}
	return response, nil
}

// logins yields what to try, in order. At most one has a password, so that no account gets locked.
func (t *loginTransport) logins(target *url.URL) iter.Seq[*login] {
	return func(yield func(*login) bool) {
		user := ""
		if t.configured != nil && t.isOrigin(target) {
			if !yield(t.configured) || t.configured.password != "" {
				return
			}
			user = t.configured.user // no token, then, but a name to look up
		}
		if t.source.Guest {
			return
		}
		path := strings.TrimSuffix(strings.TrimSuffix(target.Path, listingPath), "/"+transport.UploadPackServiceName)
		if stored := storedLogin(&url.URL{Scheme: target.Scheme, Host: target.Host, Path: path}, user); stored != nil {
			yield(stored)
		}
	}
}

func (t *loginTransport) send(request *http.Request, login *login) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", userAgent)
	if name, value, has := strings.Cut(t.extraHeader, ":"); has && t.isOrigin(request.URL) {
		request.Header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if login != nil {
		t.secrets.add(login.password)
		request.SetBasicAuth(login.user, login.password)
		t.secrets.add(strings.TrimPrefix(request.Header.Get("Authorization"), "Basic "))
	}
	if request.GetBody != nil {
		var err error
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.network.RoundTrip(request)
}

// isOrigin accepts the configured host and port, and its upgrade from http to https.
func (t *loginTransport) isOrigin(target *url.URL) bool {
	return strings.EqualFold(target.Host, t.origin.Host) && (target.Scheme == t.origin.Scheme || target.Scheme == "https")
}

func (t *loginTransport) refusal(request *http.Request, response *http.Response, sent *login) *Failure {
	status := response.StatusCode
	switch status {
	case http.StatusUnauthorized:
		return t.loginRefusal(request.URL, response.Header.Values("WWW-Authenticate"), sent)
	case http.StatusProxyAuthRequired:
		return errProxyLogin
	case http.StatusForbidden:
		return &Failure{Rejected, "access denied (HTTP 403)", fixURL}
	case http.StatusNotFound:
		return &Failure{Transient, "repository not found (HTTP 404)", fixURL}
	}
	failure := &Failure{Transient, fmt.Sprintf("the server answered HTTP %d %s", status, http.StatusText(status)),
		"Check the git server and any proxy on the way."}
	if status == http.StatusBadRequest && request.Method == http.MethodPost {
		failure.Reason = Incomplete
	}
	return failure
}

func (t *loginTransport) loginRefusal(target *url.URL, challenges []string, sent *login) *Failure {
	const wantsLogin = "the server wants a login (HTTP 401)"
	switch {
	case len(challenges) > 0 && !slices.ContainsFunc(challenges, takesPassword):
		return &Failure{Rejected, "the server takes only NTLM or Kerberos logins (HTTP 401), which gitsnap cannot make",
			"Use an ssh URL, or have the server accept an access token."}
	case sent != nil:
		return &Failure{Rejected, "authentication failed (HTTP 401)", sent.fix}
	case !t.isOrigin(target):
		return &Failure{Transient, "redirected to " + target.Host + ", which wants a login (HTTP 401)",
			"Credentials go only to the configured host, so put the new URL in the config."}
	case t.source.Guest:
		return &Failure{Transient, wantsLogin, "Give the entry a user and password, or add its URL to gitsnap_on_demand_trust."}
	}
	return &Failure{Transient, wantsLogin, "Set " + loginOptions}
}

func takesPassword(challenge string) bool {
	challenge = strings.ToLower(challenge)
	return strings.Contains(challenge, "basic") || !strings.HasPrefix(challenge, "ntlm") && !strings.HasPrefix(challenge, "negotiate")
}

var dumbListing = regexp.MustCompile(`^[0-9a-f]{40,64}\t`)

func refuseDumbListing(response *http.Response) (*http.Response, error) {
	body := bufio.NewReader(response.Body)
	if start, _ := body.Peek(65); dumbListing.Match(start) {
		_ = response.Body.Close()
		return nil, &Failure{Transient, "the server speaks only git's dumb HTTP protocol, which gitsnap does not",
			"Serve the repository with git-http-backend, or use an ssh URL."}
	}
	readBodyFrom(body, response)
	return response, nil
}

func readBodyFrom(r io.Reader, response *http.Response) {
	response.Body = struct {
		io.Reader
		io.Closer
	}{r, response.Body}
}
