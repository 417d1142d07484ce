package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"gitsnap/internal/giturl"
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
	// LegacyCrypto lets TLS and ssh take what only old servers need.
	LegacyCrypto bool `json:"legacy_crypto,omitempty"`
	// Proxy holds no credentials.
	Proxy      string `json:"proxy,omitempty"`
	CAFile     string `json:"ca_file,omitempty"`
	ClientCert string `json:"client_cert,omitempty"`
	ClientKey  string `json:"client_key,omitempty"`
	// Guest is set for a URL that a minion chose. It gets nothing of the master's: no login, key or git config.
	Guest bool `json:"guest,omitempty"`
	// Limits decide what is fetched, so a config with others cannot change what this one serves.
	Limits Limits `json:"limits,omitzero"`
	Dependencies

	// Secrets are no part of the key, so a rotated password keeps its store.
	Secrets Secrets        `json:"-"`
	Address giturl.Address `json:"-"`
	Timeout time.Duration  `json:"-"`
	// Depth is how many commits of each ref are enough, or 0 for all.
	Depth int `json:"-"`
	// Pointers is lfs: false.
	Pointers bool `json:"-"`
	// ForLFS is the source as lfs: true would make it, if the option is unset and the master may fetch LFS files.
	// It is kept apart, so that the options which only those fetches need change neither the key nor the fetch.
	ForLFS *Source `json:"-"`
	// Widened is the source with the options of every transport, unless it has them itself or is a Guest.
	Widened *Source `json:"-"`
	// PrefersStored puts .netrc and the credential helpers before the configured login.
	PrefersStored bool `json:"-"`
}

// Secrets must reach no log, error, command line or file.
type Secrets struct {
	// Token is a user name without a password, which forges take as a token.
	Token, Password, Passphrase string
	// PasswordFile stands in for Password, and is read at each fetch.
	PasswordFile string
	// ProxyURL is Source.Proxy with its credentials.
	ProxyURL string
	// WrittenURL is an http URL with the login or the last slash that Source.URL lacks, for git's insteadOf.
	WrittenURL string
	App        GitHubApp
	// PassEnv names more of the master's variables for ssh and the credential helpers.
	PassEnv VariableNames
}

// AnswerTimeout is for what is quick with any repository, so that a silent server need not use up the whole Timeout.
func (s Source) AnswerTimeout() time.Duration { return max(30*time.Second, s.Timeout/20) }

// StoreKey names the store that holds what this source fetches.
func (s Source) StoreKey() string {
	encoded, _ := json.Marshal(s) // plain strings and booleans cannot fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

// Family is the same for sources whose stores hold the same refs and trees, whatever their logins, routes and limits.
func (s Source) Family() string {
	return Source{URL: s.URL, Refspecs: s.Refspecs, Guest: s.Guest, Dependencies: Dependencies{Submodules: s.Submodules, LFS: s.LFS}}.StoreKey()
}

func (s *settings) source(rawURL string) Source {
	source := Source{Refspecs: s.refspecs(), Limits: s.limits(), Timeout: s.seconds("fetch_timeout", 10*time.Minute)}
	var login *url.Userinfo
	var err error
	if source.URL, source.Address, login, err = giturl.Parse(rawURL); err != nil {
		s.fail("%w", err)
		return source
	}
	switch source.Address.Transport {
	case giturl.HTTP:
		if rawURL != source.URL {
			source.Secrets.WrittenURL = rawURL
		}
		s.readLogin(&source, login)
		s.readProxy(&source)
		s.readTLS(&source)
	case giturl.SSH:
		s.readKey(&source)
	case giturl.Git, giturl.Local:
	}
	s.readApp(&source, login)
	source.Secrets.PassEnv = s.passEnv()
	source.LegacyCrypto = s.flag("legacy_crypto", false)
	s.readDependencies(&source)
	return source
}

func (s *settings) readKey(source *Source) {
	source.PrivateKey = s.file("privkey", "/etc/salt/git_ed25519")
	source.Secrets.Passphrase = s.verbatim("passphrase")
}

// Rewritten returns the source at the URL that git's insteadOf gives it, with the options of that URL's transport.
func (s Source) Rewritten(rawURL string) (Source, error) {
	_, address, login, _ := giturl.Parse(rawURL) // At reports a bad one
	if address.Transport == s.Address.Transport {
		return s.At(rawURL)
	}
	if depth := s.Depth; s.Widened != nil {
		s = *s.Widened
		s.Depth = depth
	}
	// The config's password was not written with this server in mind.
	s.PrefersStored = login == nil
	if strings.HasPrefix(strings.ToLower(rawURL), "http://") && !s.InsecureAuth {
		s.User, s.Secrets.Password, s.Secrets.PasswordFile = "", "", ""
	}
	return s.At(rawURL)
}

// At returns the source with another URL.
func (s Source) At(rawURL string) (Source, error) {
	var login *url.Userinfo
	var err error
	s.URL, s.Address, login, err = giturl.Parse(rawURL)
	s.Secrets.WrittenURL = ""
	if login != nil {
		s.User, s.Secrets.Token, s.Secrets.Password, s.Secrets.PasswordFile = "", login.Username(), "", ""
		if password, has := login.Password(); has {
			s.User, s.Secrets.Token, s.Secrets.Password = login.Username(), "", password
		}
	}
	return s, err
}

func (s *settings) readLogin(source *Source, inURL *url.Userinfo) {
	if password, has := inURL.Password(); has {
		source.User, source.Secrets.Password = inURL.Username(), password
		return
	}
	user := s.text("user", "")
	password, file := s.password()
	hasPassword := password != "" || file != ""
	switch {
	case !hasPassword && inURL != nil:
		source.Secrets.Token = inURL.Username()
		return
	case !hasPassword && user == "":
		return
	case !hasPassword:
		s.fail("user is set but password is not. Set password or password_file on the entry, or %spassword", s.role.prefix)
	case user == "" && inURL == nil:
		s.fail("password is set but user is not. Set user on the entry, or %suser", s.role.prefix)
	case user == "":
		user = inURL.Username()
	}
	if strings.HasPrefix(source.URL, "http://") && !s.flag("insecure_auth", false) {
		s.fail("the password would cross plain http. Use an https URL, or set insecure_auth: true")
	}
	source.User, source.Secrets.Password, source.Secrets.PasswordFile = user, password, file
}

// password returns one of the two. Either one on the entry outranks both global ones.
func (s *settings) password() (password, file string) {
	hasOwn, hasOwnFile := s.hasOwn("password"), s.hasOwn("password_file")
	if hasOwn || !hasOwnFile {
		password = s.verbatim("password")
	}
	if hasOwnFile || !hasOwn {
		file = s.file("password_file", "/etc/salt/git_token")
	}
	if password != "" && file != "" {
		s.fail("both password and password_file are set. Remove one")
	}
	return password, file
}

func (s *settings) readTLS(source *Source) {
	if value, setAs := s.lookup("ssl_verify"); strings.Contains(fmt.Sprint(value), "/") {
		s.checkResolved(fmt.Sprint(value), setAs)
		s.fail("%s must be true or false. Give the path of a CA's certificate as ca_file, or as gitsnap_ca_file for all remotes", setAs)
	}
	source.SkipTLSVerify = !s.flag("ssl_verify", true)
	source.CAFile = s.file("ca_file", "/etc/salt/git_ca.pem")
	source.ClientCert, source.ClientKey = s.file("client_cert", "/etc/salt/git.crt"), s.file("client_key", "/etc/salt/git.key")
	if source.ClientCert == "" && source.ClientKey != "" {
		s.fail("client_key is set but client_cert is not. Set both")
	}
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
