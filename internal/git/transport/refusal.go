package transport

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"gitsnap/internal/fault"
)

const (
	// maxQuoted has room for the link with which a forge asks for single sign-on.
	maxQuoted = 400
	// usualPause is for a server that limits requests, and does not say for how long.
	usualPause = time.Minute
)

// ErrTokenRefused is the answer to a token that an LFS server, or git-lfs-authenticate, has handed out.
var ErrTokenRefused = fault.New(fault.Transient, "the server refused the token that it gave out (HTTP 401)", "Check the LFS server's log and its clock.")

// refusal explains an answer that is no success. sent is the login that got it, or nil.
func (t *loginTransport) refusal(request *http.Request, response *http.Response, sent *login) *fault.Error {
	refusal := t.refusalByStatus(request, response, sent)
	if t.isForLFS && (refusal == ErrNotFound || refusal == ErrTokenRefused) {
		return refusal // package lfs acts on these
	}
	// A minion or a commit may name any server, and must not get to read its pages.
	return t.secrets.quote(refusal, complaint(response, !t.source.Guest))
}

func (t *loginTransport) refusalByStatus(request *http.Request, response *http.Response, sent *login) *fault.Error {
	status := response.StatusCode
	switch paused := askedPause(response); {
	case paused != nil:
		return paused
	case status < http.StatusBadRequest:
		return fault.New(fault.Transient, fmt.Sprintf("the server redirects (HTTP %d), and git's http.followRedirects is off", status), "Put the new URL in the config.")
	case status == http.StatusUnauthorized && request.Header.Get("Authorization") != "":
		return ErrTokenRefused
	case status == http.StatusUnauthorized:
		return t.loginRefusal(request.URL, response.Header.Values("WWW-Authenticate"), sent)
	case status == http.StatusProxyAuthRequired:
		return proxyLoginRefusal(response)
	case status == http.StatusForbidden:
		return fault.New(fault.Rejected, "access denied (HTTP 403)", fixURL)
	case status == http.StatusNotFound:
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
	switch {
	case usableSchemes(challenges) == nil:
		return fault.New(fault.Rejected, "the server takes only Kerberos logins (HTTP 401), which gitsnap cannot make",
			"Use an ssh URL, or have the server accept an access token.")
	case sent != nil:
		return badLogin("HTTP 401", sent.fix)
	case !t.isOrigin(target):
		return fault.New(fault.Transient, "redirected to "+target.Host+", which wants a login (HTTP 401)",
			"Credentials go only to the configured host, so put the new URL in the config.")
	case t.headers.Get("Authorization") != "":
		return badLogin("HTTP 401", "Check the Authorization in git's http.extraHeader.")
	}
	return fault.New(fault.Transient, "the server wants a login (HTTP 401)", t.fixForNoLogin())
}

func (t *loginTransport) fixForNoLogin() string {
	switch {
	case t.noLoginFix != "":
		return t.noLoginFix
	case t.source.Guest:
		return "Give the entry a user and password, or add its URL to gitsnap_on_demand_trust."
	}
	fix := "Set " + loginOptions
	if t.origin.Scheme == "http" {
		fix += " Over plain http they need insecure_auth: true."
	}
	// What a helper says as it fails is not quoted, since git and the shell repeat secrets there.
	if t.git.hasCredentialHelper() {
		fix += " git's credential helper gave none: try git ls-remote as the master's user, and name any variables that it needs in gitsnap_pass_env."
	}
	return fix
}

// askedPause returns nil unless the server wants to be left alone for a while.
func askedPause(response *http.Response) *fault.Error {
	status := response.StatusCode
	pause := min(retryAfter(response.Header), fault.MaxPause)
	if status == http.StatusTooManyRequests && pause <= 0 {
		pause = usualPause
	}
	if pause <= 0 || status != http.StatusTooManyRequests && status != http.StatusForbidden && status != http.StatusServiceUnavailable {
		return nil
	}
	return &fault.Error{
		Reason: fault.Transient, OfHost: true, Pause: pause, Cause: fmt.Sprintf("the server asks for a pause of %v (HTTP %d)", pause, status),
		Fix: "It is tried again after that, or at once by gitsnap.update. If this recurs, raise update_interval or log in.",
	}
}

// retryAfter also reads the end of a rate limit as GitHub gives it.
func retryAfter(header http.Header) time.Duration {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 64); err == nil {
		return time.Duration(min(seconds, 1<<31)) * time.Second
	}
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return byServersClock(header, until)
	}
	if until, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return byServersClock(header, time.Unix(until, 0))
	}
	return 0
}

// byServersClock returns how long it is until a time that a server names, whose clock may be wrong.
func byServersClock(header http.Header, until time.Time) time.Duration {
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return until.Sub(now).Round(time.Second)
}

// complaint returns the reason that a server gives for an error. A page for browsers gives none.
func complaint(response *http.Response, isTrusted bool) string {
	body := io.LimitReader(response.Body, 64<<10)
	switch kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); {
	case kind == LFSMediaType, isTrusted && kind == "application/json":
		var answer struct{ Message string }
		_ = json.NewDecoder(body).Decode(&answer) // the status says enough
		return answer.Message
	case isTrusted && kind == "text/plain":
		text, _ := io.ReadAll(body)
		return string(text)
	}
	return ""
}
