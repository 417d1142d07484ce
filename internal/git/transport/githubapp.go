package transport

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// renewalLead is how long before its end a token is replaced.
const renewalLead = 5 * time.Minute

// AppToken is the token of one installation of a GitHub App.
type AppToken struct {
	Installation int64
	Value        string
	RenewAt      time.Time
}

// IsFresh is false for the zero AppToken.
func (t AppToken) IsFresh() bool { return time.Now().Before(t.RenewAt) }

// AppTokens holds the tokens of one app, by the owner/name of each repository that one has opened.
type AppTokens map[string]AppToken

// UseTokens gives the Client those that earlier workers got, until ForgetSecrets.
func (c *Client) UseTokens(tokens AppTokens) { c.secrets.tokens = tokens }

// Tokens returns those that it was given, as it has renewed them.
func (c *Client) Tokens() AppTokens { return c.secrets.appTokens() }

func (s *secretSet) appTokens() AppTokens {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens := AppTokens{}
	maps.Copy(tokens, s.tokens)
	return tokens
}

func (s *secretSet) keepToken(repository string, token AppToken) {
	tokens := s.appTokens()
	tokens[repository] = token
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens = tokens
}

// repositoryPath keeps a commit's URL from choosing another call of the API.
var repositoryPath = regexp.MustCompile(`^/([\w-][\w.-]*/\.*[\w-][\w.-]*?)(\.git)?(/|$)`)

// appLogins yields the token that the repository had, and then a new one.
func (t *loginTransport) appLogins(target *url.URL, yield func(*login, error) bool) {
	app := t.source.Secrets.App
	match := repositoryPath.FindStringSubmatch(strings.ToLower(target.Path))
	if match == nil {
		yield(nil, fault.New(fault.Rejected, "the server wants a login (HTTP 401), and the URL names no repository for the GitHub App",
			"Write it as https://"+app.Host+"/OWNER/NAME.git."))
		return
	}
	repository := match[1]
	asLogin := func(token AppToken) *login {
		return &login{user: "x-access-token", password: token.Value, fix: "Check that the GitHub App may read the contents of " + repository + "."}
	}
	var refused string
	if kept := t.secrets.appTokens()[repository]; kept.IsFresh() {
		first := asLogin(kept)
		first.mayBeStale, refused = true, kept.Value
		if !yield(first, nil) {
			return
		}
	}
	token, err := appAPI{app, t, repository}.token(refused)
	t.secrets.keepToken(repository, token)
	if err != nil {
		yield(nil, err)
	} else {
		yield(asLogin(token), nil)
	}
}

// appAPI asks GitHub about one repository, by the remote's proxy and with its CA.
type appAPI struct {
	config.GitHubApp
	through    *loginTransport
	repository string
}

// token makes a new one unless another repository of the installation has one that is not refused.
func (a appAPI) token(refused string) (AppToken, error) {
	var installation struct{ ID int64 }
	if _, err := a.call(http.MethodGet, "/repos/"+a.repository+"/installation", "", &installation); err != nil {
		return AppToken{}, err
	}
	var newest AppToken
	for _, token := range a.through.secrets.appTokens() {
		if token.Installation == installation.ID && token.RenewAt.After(newest.RenewAt) {
			newest = token
		}
	}
	if newest.IsFresh() && newest.Value != refused {
		return newest, nil
	}
	var made struct {
		Token     string
		ExpiresAt time.Time `json:"expires_at"`
	}
	// Whatever else the app may do, its token here can only read.
	header, err := a.call(http.MethodPost, fmt.Sprintf("/app/installations/%d/access_tokens", installation.ID), `{"permissions": {"contents": "read"}}`, &made)
	if err != nil {
		return AppToken{}, err
	} else if made.Token == "" {
		return AppToken{}, a.notGitHub()
	}
	return AppToken{installation.ID, made.Token, time.Now().Add(byServersClock(header, made.ExpiresAt) - renewalLead)}, nil
}

func (a appAPI) call(method, path, body string, answer any) (http.Header, error) {
	proof, err := a.sign()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(method, a.API()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + proof}, "Accept": {"application/vnd.github+json"}, "Content-Type": {"application/json"},
		"User-Agent": {a.through.git.userAgent()},
	}
	client := http.Client{Transport: a.through.network, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if serverOf(next.URL) != serverOf(request.URL) || len(before) > maxRedirects { // a renamed repository redirects within the API
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		failed := *fault.Of(Explain(err))
		failed.Cause = "cannot ask " + a.API() + " for the GitHub App's token: " + failed.Cause
		return nil, &failed
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, a.through.secrets.quote(a.refusal(response), complaint(response, true))
	} else if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(answer) != nil {
		return nil, a.notGitHub()
	}
	return response.Header, nil
}

// sign reads the key each time, so that it can be replaced. The times leave room for a clock that is some minutes off.
func (a appAPI) sign() (string, error) {
	content, err := readOptionFile("github_app_key", a.KeyFile)
	if err != nil {
		return "", err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(content)
	if err != nil {
		return "", fault.New(fault.Transient, "github_app_key "+a.KeyFile+" holds no RSA key in PEM form", "Use the .pem file that GitHub made for the app.")
	}
	proof, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: a.ID, IssuedAt: jwt.NewNumericDate(time.Now().Add(-2 * time.Minute)), ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
	a.through.secrets.add(proof)
	return proof, err
}

func (a appAPI) refusal(response *http.Response) *fault.Error {
	status := response.StatusCode
	rejected := func(what, fix string) *fault.Error {
		return fault.New(fault.Rejected, fmt.Sprintf("GitHub App %s %s (HTTP %d)", a.ID, what, status), fix)
	}
	switch paused := askedPause(response); {
	case paused != nil:
		return paused
	case status == http.StatusUnauthorized:
		return badLogin("HTTP 401 for GitHub App "+a.ID, "Check github_app_id, github_app_key and the master's clock.")
	case status == http.StatusNotFound:
		return rejected("is not installed on "+a.repository, "Check the URL and github_app_id, and add the repository to an installation of the app.")
	case status == http.StatusForbidden, status == http.StatusUnprocessableEntity:
		return rejected("gets no token for "+a.repository, "Give the app read access to Contents, and check that its installation has accepted that and is not suspended.")
	case status == http.StatusProxyAuthRequired:
		return proxyLoginRefusal(response)
	}
	return fault.New(fault.Transient, fmt.Sprintf("%s answered HTTP %d", a.API(), status), "Check github_app_host, and that GitHub is up.")
}

func (a appAPI) notGitHub() error {
	return fault.New(fault.Transient, a.API()+" does not answer as GitHub's API does", "Check github_app_host, and that no login page is in the way.")
}
