package config

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	appOptions = []string{"github_app_host", "github_app_id", "github_app_key"}
	// appIDPattern takes an app id or a client id.
	appIDPattern = regexp.MustCompile(`^[\w.]{1,64}$`)
)

// GitHubApp is a login for the https URLs of one host. It is zero if there is none.
type GitHubApp struct {
	// Host is in lower case, with any port but the usual one.
	Host, ID, KeyFile string
}

// Covers reports whether a URL is on the app's host. No other host may see what the key has signed.
func (a GitHubApp) Covers(rawURL string) bool {
	target, ok := serverOf(rawURL)
	own, _ := serverOf("https://" + a.Host)
	return a.ID != "" && ok && target == own
}

// API returns the URL of the host's REST API.
func (a GitHubApp) API() string {
	if a.Host == "github.com" || strings.HasSuffix(a.Host, ".ghe.com") {
		return "https://api." + a.Host
	}
	return "https://" + a.Host + "/api/v3"
}

// readApp lets a login on the entry outrank a global app, and any app outrank a global password.
func (s *settings) readApp(source *Source, inURL *url.Userinfo) {
	app := GitHubApp{ID: s.text("github_app_id", "")}
	_, hasPassword := inURL.Password()
	hasPassword = hasPassword || s.hasOwn("password") || s.hasOwn("password_file")
	isOwn := s.hasOwn("github_app_id")
	if app.ID == "" {
		if !isOwn && s.text("github_app_key", "") != "" {
			s.fail("github_app_key is set but github_app_id is not. Set both")
		}
		return
	}
	app.KeyFile = s.file("github_app_key", "/etc/salt/github_app.pem")
	app.Host = strings.TrimSuffix(strings.ToLower(s.text("github_app_host", "github.com")), ":443")
	switch {
	case !appIDPattern.MatchString(app.ID):
		s.fail("github_app_id is malformed. Copy the App ID or the Client ID from the app's settings")
	case app.KeyFile == "":
		s.fail("github_app_id is set but github_app_key is not. Give it the path of the app's private key")
	case !isHostAndPort(app.Host):
		s.fail("github_app_host must be a host, such as github.example.com, with no scheme or path")
	case isOwn && hasPassword && app.Covers(source.URL):
		s.fail("the entry has both a GitHub App and a password. Remove one")
	case isOwn && !app.Covers(source.URL) && !s.flag("submodules", false):
		s.warn("github_app_id does nothing for %s, which is not an https URL on %s. Use one, or set github_app_host", source.URL, app.Host)
	}
	if isOwn || !app.Covers(source.URL) || !hasPassword && inURL == nil {
		source.Secrets.App = app
	}
}
