package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

// Transport is the way to a remote.
type Transport string

// The transports.
const (
	HTTP  Transport = "http"
	SSH   Transport = "ssh"
	Git   Transport = "git"
	Local Transport = "local"
)

// Source says what to fetch and how. Its JSON form is what keys a store, so a
// new field there must be left out when it has its default.
type Source struct {
	// URL holds no credentials and is safe to show.
	URL      string    `json:"url"`
	Refspecs []Refspec `json:"refspecs"`

	User          string `json:"user,omitempty"`
	PrivateKey    string `json:"privkey,omitempty"`
	SkipTLSVerify bool   `json:"skip_tls_verify,omitempty"`
	// Proxy holds no credentials.
	Proxy string `json:"proxy,omitempty"`

	// Secrets are no part of the key, so a rotated password keeps its store.
	Secrets Secrets       `json:"-"`
	Address Address       `json:"-"`
	Timeout time.Duration `json:"-"`
}

// Secrets must reach no log, error, command line or file.
type Secrets struct {
	// Token is a user name without a password, which forges take as a token.
	Token, Password, Passphrase string
	// ProxyURL is Source.Proxy with its credentials.
	ProxyURL string
}

// Address is a parsed URL. For ssh, Host may start with "user@".
type Address struct {
	Transport        Transport
	Host, Port, Path string
}

// StoreKey names the store that holds what this source fetches.
func (s Source) StoreKey() string {
	encoded, _ := json.Marshal(s) // plain strings and booleans cannot fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

func (s *settings) source(rawURL string) Source {
	source := Source{Refspecs: s.refspecs(), Timeout: s.seconds("fetch_timeout", 10*time.Minute)}
	var login *url.Userinfo
	var err error
	if source.URL, source.Address, login, err = parseURL(rawURL); err != nil {
		s.fail("%w", err)
		return source
	}
	switch source.Address.Transport {
	case HTTP:
		s.readLogin(&source, login)
		s.readProxy(&source)
		source.SkipTLSVerify = !s.flag("ssl_verify", true)
	case SSH:
		source.PrivateKey = s.text("privkey", "")
		source.Secrets.Passphrase = s.verbatim("passphrase")
		if key := source.PrivateKey; key != "" &&
			(strings.Contains(key, "\n") || !filepath.IsAbs(key) && !strings.HasPrefix(key, "~/")) {
			s.fail("privkey must be the absolute path of a key file, such as /etc/salt/git_ed25519")
		}
	case Git, Local:
	}
	return source
}

func (s *settings) readLogin(source *Source, inURL *url.Userinfo) {
	if password, has := inURL.Password(); has {
		source.User, source.Secrets.Password = inURL.Username(), password
		return
	}
	user, password := s.text("user", ""), s.verbatim("password")
	switch {
	case password == "" && inURL != nil:
		source.Secrets.Token = inURL.Username()
		return
	case password == "" && user == "":
		return
	case password == "":
		s.fail("user is set but password is not. Set password on the entry, or %spassword", s.role.prefix)
	case user == "" && inURL == nil:
		s.fail("password is set but user is not. Set user on the entry, or %suser", s.role.prefix)
	case user == "":
		user = inURL.Username()
	}
	if strings.HasPrefix(source.URL, "http://") && !s.flag("insecure_auth", false) {
		s.fail("the password would cross plain http. Use an https URL, or set insecure_auth: true")
	}
	source.User, source.Secrets.Password = user, password
}

func (s *settings) readProxy(source *Source) {
	text := s.text("proxy", "")
	if text == "" {
		return
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Host == "" || strings.Trim(proxy.RequestURI()+proxy.Fragment, "/") != "" {
		s.fail("proxy is not a valid URL. Write it as http://proxy.example.com:3128, with any password percent-encoded")
		return
	}
	source.Proxy, source.Secrets.ProxyURL = proxy.Scheme+"://"+proxy.Host, proxy.String()
}
