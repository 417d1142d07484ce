package config

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/internal/giturl"
)

// dependencyOptions bring in what a commit refers to and does not hold.
var dependencyOptions = []string{"credential_hosts", "lfs", "submodule_dirs", "submodules"}

// Dependencies says which of those a source fetches, and where it may go for them.
type Dependencies struct {
	Submodules bool `json:"submodules,omitempty"`
	// LFS is lfs: true, with which a commit waits for its LFS files.
	LFS bool `json:"lfs,omitempty"`
	// CredentialHosts get credentials as the entry's own host does. Each is a host in lower case, with any port.
	CredentialHosts []string `json:"credential_hosts,omitempty"`
	// SubmoduleDirs hold the repositories that a local remote may have as submodules.
	SubmoduleDirs []string `json:"submodule_dirs,omitempty"`
	// InsecureAuth lets credentials reach a submodule or an LFS server over plain http.
	InsecureAuth bool `json:"insecure_auth,omitempty"`
}

// IsComposed reports whether commits are composed before they are served.
func (p Dependencies) IsComposed() bool { return p.Submodules || p.LFS }

// ResolvesLFS reports whether commits keep their LFS pointers, and each request for one gets its content or fails.
func (s Source) ResolvesLFS() bool { return !s.LFS && !s.Pointers }

func (s *settings) readDependencies(source *Source) {
	source.Submodules, source.LFS, source.Pointers = s.flag("submodules", false), s.flag("lfs", false), !s.flag("lfs", true)
	if s.hasOwn("submodule_dirs") && !source.Submodules {
		s.warn("submodule_dirs does nothing for %s without submodules. Turn that on, or remove it", source.URL)
	}
	if s.hasOwn("credential_hosts") && !source.Submodules && source.Pointers {
		s.warn("credential_hosts does nothing for %s without submodules or lfs. Turn one on, or remove it", source.URL)
	}
	if source.IsComposed() {
		s.readDependencyAccess(source)
	}
	if source.LFS || s.err != nil {
		return
	}
	widened := s.widen(*source)
	if !source.IsComposed() {
		source.Widened = widened
	}
	if source.ResolvesLFS() {
		source.ForLFS = widened
	}
}

// widen refuses no config, since the repository may have no LFS file at all.
func (s *settings) widen(source Source) *Source {
	lenient, withAccess := *s, source
	lenient.readDependencyAccess(&withAccess)
	if lenient.err == nil {
		return &withAccess
	}
	if source.ResolvesLFS() {
		s.warn("any LFS files of %s are fetched with its own transport's options alone, since %v", source.URL, lenient.err)
	}
	return &source
}

func (s *settings) readDependencyAccess(source *Source) {
	source.CredentialHosts, source.InsecureAuth = s.credentialHosts(), s.flag("insecure_auth", false)
	if source.Submodules {
		source.SubmoduleDirs = s.submoduleDirs()
	}

	// A submodule or an LFS server may need another transport than its entry.
	if source.Address.Transport != giturl.HTTP {
		if password, file := s.password(); password != "" || file != "" {
			source.User, source.Secrets.Password, source.Secrets.PasswordFile = s.text("user", ""), password, file
		}
		s.readProxy(source)
		s.readTLS(source)
	}
	if source.Address.Transport != giturl.SSH {
		s.readKey(source)
	}
}

func (s *settings) credentialHosts() []string {
	hosts := s.list("credential_hosts")
	for i, text := range hosts {
		if hosts[i] = strings.ToLower(text); !isHostAndPort(hosts[i]) {
			_, setAs := s.lookup("credential_hosts")
			s.fail("%s must list hosts, such as git.example.com or git.example.com:8443, with no scheme, user, path or wildcard", setAs)
			return nil
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

func isHostAndPort(text string) bool {
	parsed, err := url.Parse("//" + text)
	return err == nil && parsed.Host == text && !strings.HasSuffix(text, ":") && giturl.IsHost(parsed.Hostname())
}

func (s *settings) submoduleDirs() []string {
	dirs := s.list("submodule_dirs")
	for i, dir := range dirs {
		dirs[i] = filepath.Clean(dir)
		if !filepath.IsAbs(dir) {
			_, setAs := s.lookup("submodule_dirs")
			s.fail("%s must list the absolute paths of directories, such as /srv/git", setAs)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(dirs)))
}
