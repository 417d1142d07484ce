package transport

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	gogit "github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

const listingPath = "/info/refs"

// loginTransport sends credentials as git does: only after a host has asked
// for them. gitfs_password covers every remote, and must not reach the host of a public one.
type loginTransport struct {
	network    *network
	source     config.Source
	git        gitConfig
	origin     *url.URL
	configured *login
	headers    http.Header
	// cookies is nil if git's config has no cookie file.
	cookies http.CookieJar
	secrets *secretSet
	lines   *lineLimit
	// accepted holds the login that each scheme and host took.
	accepted map[string]*login
	// isForLFS says that the origin is the repository whose login any request to its server needs.
	isForLFS bool
	// noLoginFix, if it is set, is the fix if the server wants a login and there is none.
	noLoginFix string
}

func newLoginTransport(source config.Source, git gitConfig, secrets *secretSet, lines *lineLimit) (t *loginTransport, err error) {
	t = &loginTransport{source: source, git: git, secrets: secrets, lines: lines, accepted: map[string]*login{}}
	if t.origin, err = url.Parse(source.URL); err != nil {
		return nil, err
	}
	if t.headers, err = extraHeaders(git, secrets); err != nil {
		return nil, err
	}
	if t.cookies, err = loadCookies(git, t.origin, secrets); err != nil {
		return nil, err
	}
	if t.network, err = newNetwork(source, git, secrets); err != nil {
		return nil, err
	}
	t.configured, err = configuredLogin(source)
	return t, err
}

func (t *loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, sent, err := t.sendWithLogin(request)
	if err != nil {
		return nil, err
	}
	isListing := strings.HasSuffix(request.URL.Path, listingPath)
	if status := response.StatusCode; status >= http.StatusBadRequest || isListing && status >= http.StatusMultipleChoices && t.git.isOff("http.followredirects") {
		defer response.Body.Close()
		return nil, t.refusal(request, response, sent)
	}
	readBodyFrom(t.lines.wrap(response.Body), response)
	if response.StatusCode == http.StatusOK && isListing {
		return refuseDumbListing(response)
	}
	return response, nil
}

// sendWithLogin tries each login once, until the server takes one. It returns the last answer, and the login that got it.
func (t *loginTransport) sendWithLogin(request *http.Request) (response *http.Response, sent *login, err error) {
	if request.Header.Get("Authorization") != "" { // an LFS server hands out tokens of its own
		response, err = t.send(request, nil)
		return response, nil, err
	}
	server := serverOf(request.URL)
	sent = t.accepted[server]
	refused, challenges := []*login{}, []string{}
	// isOver reports whether the answer to a login is the last.
	isOver := func(attempt *login) bool {
		if response != nil {
			_ = response.Body.Close()
		}
		sent, refused = attempt, append(refused, attempt)
		if response, err = t.send(request, sent); err != nil {
			return true
		} else if wantsOtherLogin(response, sent) {
			challenges = response.Header.Values("WWW-Authenticate")
			return false
		}
		if t.accepted[server] = sent; sent != nil {
			sent.mayBeStale = false
		}
		return true
	}
	isProactive := sent == nil && slices.Contains([]string{"basic", "auto"}, t.git["http.proactiveauth"])
	if !isProactive && isOver(sent) {
		return response, sent, err
	}
	for found, failure := range t.logins(request.URL) {
		if failure != nil {
			return nil, nil, failure // the connection ends with the session
		}
		for _, scheme := range usableSchemes(challenges) {
			attempt := *found
			if attempt.scheme = scheme; !slices.ContainsFunc(refused, attempt.isSame) && isOver(&attempt) {
				return response, sent, err
			}
		}
	}
	if response == nil {
		isOver(nil)
	}
	return response, sent, err
}

// wantsOtherLogin allows for GitHub, which hides a repository from a token that does not cover it.
func wantsOtherLogin(response *http.Response, sent *login) bool {
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return true
	case http.StatusForbidden, http.StatusNotFound:
		return sent != nil && sent.mayBeStale && askedPause(response) == nil
	}
	return false
}

// repositoryOf returns the URL of the repository that a request is about.
func repositoryOf(target *url.URL) *url.URL {
	path := target.Path
	for _, suffix := range []string{listingPath, "/" + gogit.UploadPackServiceName, LFSBatchPath, LFSServerPath} {
		path = strings.TrimSuffix(path, suffix)
	}
	return &url.URL{Scheme: target.Scheme, Host: target.Host, Path: path}
}

func (t *loginTransport) send(request *http.Request, login *login) (response *http.Response, err error) {
	request = request.Clone(request.Context())
	t.addHeaders(request)
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	if login == nil {
		response, err = t.network.RoundTrip(request)
	} else {
		response, err = t.sendAs(request, login)
	}
	if err == nil && t.cookies != nil {
		t.cookies.SetCookies(request.URL, response.Cookies())
	}
	return response, err
}

// isOrigin accepts the configured host and port, and its upgrade from http to https.
func (t *loginTransport) isOrigin(target *url.URL) bool {
	return strings.EqualFold(target.Host, t.origin.Host) && (target.Scheme == t.origin.Scheme || target.Scheme == "https")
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
