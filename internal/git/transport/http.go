package transport

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	gogit "github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

const (
	listingPath = "/info/refs"
	// Some servers take any other client for a browser, and send it to a login page.
	userAgent = "git/2.0 (gitsnap)"
)

// loginTransport sends credentials as git does: only after a host has asked
// for them. gitfs_password covers every remote, and must not reach the host of a public one.
type loginTransport struct {
	network     *network
	source      config.Source
	origin      *url.URL
	configured  *login
	extraHeader string
	secrets     *secretSet
	lines       *lineLimit
	// accepted holds the login that each scheme and host took.
	accepted map[string]*login
	// prefersStored puts .netrc and the credential helpers before the configured login.
	prefersStored bool
	// noLoginFix is the fix if the server wants a login and there is none.
	noLoginFix string
}

func newLoginTransport(source config.Source, git gitConfig, secrets *secretSet, lines *lineLimit) (t *loginTransport, err error) {
	t = &loginTransport{
		source: source, secrets: secrets, lines: lines, accepted: map[string]*login{},
		extraHeader: git["http.extraheader"], noLoginFix: "Set " + loginOptions,
	}
	if source.Guest {
		t.noLoginFix = "Give the entry a user and password, or add its URL to gitsnap_on_demand_trust."
	}
	secrets.add(t.extraHeader[strings.LastIndexAny(t.extraHeader, ": ")+1:])
	if t.origin, err = url.Parse(source.URL); err != nil {
		return nil, err
	}
	if t.network, err = newNetwork(source, git, secrets); err != nil {
		return nil, err
	}
	t.configured, err = configuredLogin(source)
	return t, err
}

func (t *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Scheme + "://" + request.URL.Host
	sent := t.accepted[host]
	// An LFS server hands out tokens of its own.
	hasToken := request.Header.Get("Authorization") != ""
	if hasToken {
		sent = nil
	}
	response, err := t.send(request, sent)
	if !hasToken && sent == nil && err == nil && response.StatusCode == http.StatusUnauthorized {
		for sent = range t.logins(request.URL) {
			_ = response.Body.Close()
			response, err = t.send(request, sent)
			if err != nil || response.StatusCode != http.StatusUnauthorized {
				t.accepted[host] = sent
				break
			}
		}
	}
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode >= http.StatusBadRequest:
		defer response.Body.Close()
		refusal := t.refusal(request, response, sent)
		if said := lfsComplaint(response); said != "" && refusal != ErrNotFound {
			refusal = new(*refusal) // it may be shared
			refusal.Cause += fmt.Sprintf(", with the words %.200q", said)
		}
		return nil, refusal
	}
	readBodyFrom(t.lines.wrap(response.Body), response)
	if response.StatusCode == http.StatusOK && strings.HasSuffix(request.URL.Path, listingPath) {
		return refuseDumbListing(response)
	}
	return response, nil
}

// logins yields what to try, in order. At most one has a password, so that no account gets locked.
func (t *loginTransport) logins(target *url.URL) iter.Seq[*login] {
	return func(yield func(*login) bool) {
		if t.prefersStored {
			if first := cmp.Or(storedLogin(repositoryOf(target), ""), t.configured); first != nil {
				yield(first)
			}
			return
		}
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
		if stored := storedLogin(repositoryOf(target), user); stored != nil {
			yield(stored)
		}
	}
}

// repositoryOf returns the URL under which a credential helper knows the target of a request.
func repositoryOf(target *url.URL) *url.URL {
	path := target.Path
	for _, suffix := range []string{listingPath, "/" + gogit.UploadPackServiceName, LFSBatchPath, LFSServerPath} {
		path = strings.TrimSuffix(path, suffix)
	}
	return &url.URL{Scheme: target.Scheme, Host: target.Host, Path: path}
}

func (t *loginTransport) send(request *http.Request, login *login) (*http.Response, error) {
	request = request.Clone(request.Context())
	token := request.Header.Get("Authorization")
	request.Header.Set("User-Agent", userAgent)
	if name, value, has := strings.Cut(t.extraHeader, ":"); has && t.isOrigin(request.URL) {
		request.Header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if token != "" {
		request.Header.Set("Authorization", token)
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

func (t *loginTransport) refusal(request *http.Request, response *http.Response, sent *login) *fault.Error {
	status := response.StatusCode
	switch status {
	case http.StatusUnauthorized:
		if request.Header.Get("Authorization") != "" {
			return fault.New(fault.Transient, "the server refused the token that it gave out (HTTP 401)", "Check the LFS server's log and its clock.")
		}
		return t.loginRefusal(request.URL, response.Header.Values("WWW-Authenticate"), sent)
	case http.StatusProxyAuthRequired:
		return errProxyLogin
	case http.StatusForbidden:
		return fault.New(fault.Rejected, "access denied (HTTP 403)", fixURL)
	case http.StatusNotFound:
		return ErrNotFound
	}
	found := fault.New(fault.Transient, fmt.Sprintf("the server answered HTTP %d %s", status, http.StatusText(status)),
		"Check the git server and any proxy on the way.")
	if status == http.StatusBadRequest && request.Method == http.MethodPost {
		found.Reason = fault.Incomplete
	}
	return found
}

func (t *loginTransport) loginRefusal(target *url.URL, challenges []string, sent *login) *fault.Error {
	const wantsLogin = "the server wants a login (HTTP 401)"
	switch {
	case len(challenges) > 0 && !slices.ContainsFunc(challenges, takesPassword):
		return fault.New(fault.Rejected, "the server takes only NTLM or Kerberos logins (HTTP 401), which gitsnap cannot make",
			"Use an ssh URL, or have the server accept an access token.")
	case sent != nil:
		return badLogin("HTTP 401", sent.fix)
	case !t.isOrigin(target):
		return fault.New(fault.Transient, "redirected to "+target.Host+", which wants a login (HTTP 401)",
			"Credentials go only to the configured host, so put the new URL in the config.")
	}
	return fault.New(fault.Transient, wantsLogin, t.noLoginFix)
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
		return nil, fault.New(fault.Transient, "the server speaks only git's dumb HTTP protocol, which gitsnap does not",
			"Serve the repository with git-http-backend, or use an ssh URL.")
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
