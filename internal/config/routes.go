package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// ErrLocalPart is the error for a URL in a repository that leads to the master's own files.
var ErrLocalPart = errors.New("it is a path on the master")

// remoteHelper is git's <transport>::<address>, which runs a program.
var remoteHelper = regexp.MustCompile(`^[\w+.-]*::`)

// ResolvePart reads a URL that a repository gives for one of its parts. As for git, one that starts with
// ./ or ../ is relative to parent, the repository's own. The result has no http login, and may be shown.
func ResolvePart(parent, raw string) (string, error) {
	if remoteHelper.MatchString(raw) {
		return "", errors.New("it names a remote helper")
	}
	if strings.HasPrefix(raw, "./") || strings.HasPrefix(raw, "../") {
		var err error
		if raw, err = joinRelative(parent, raw); err != nil {
			return "", err
		}
	}
	shown, address, _, err := parseURL(raw)
	if err != nil {
		return "", errors.New("it is no http, https, ssh or git URL")
	}
	// A server, or an insteadOf that matches by prefix, may take these for a way out.
	if slices.Contains(strings.Split(address.Path, "/"), "..") || strings.Contains(address.Path, `\`) ||
		strings.ContainsFunc(address.Path, unicode.IsControl) {
		return "", errors.New(`its path holds "..", a backslash or a control character`)
	}
	return shown, nil
}

func joinRelative(parent, relative string) (string, error) {
	_, address, _, err := parseURL(parent)
	if err != nil {
		return "", err
	}
	start, path := splitPath(parent, address)
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for name := range strings.SplitSeq(relative, "/") {
		switch {
		case name == "" || name == ".":
		case name != "..":
			names = append(names, name)
		case len(names) == 0:
			return "", errors.New("it climbs out of its server")
		default:
			names = names[:len(names)-1]
		}
	}
	return start + strings.Join(names, "/"), nil
}

// splitPath cuts a valid URL after its host, and after the slash with which its path may start.
func splitPath(shown string, address Address) (start, path string) {
	switch scheme, rest, hasScheme := strings.Cut(shown, "://"); {
	case address.Transport == Local:
		return "/", address.Path[1:]
	case hasScheme:
		host, path, _ := strings.Cut(rest, "/")
		return scheme + "://" + host + "/", path
	}
	path = strings.TrimPrefix(address.Path, "/")
	return strings.TrimSuffix(shown, path), path
}

// Hostname is Host without a user, in lower case.
func (a Address) Hostname() string {
	return strings.ToLower(a.Host[strings.LastIndex(a.Host, "@")+1:])
}

// Router holds the rules for reaching the parts of an entry's commits.
type Router struct {
	// Entry is the source as the config has it, and Reached as git's insteadOf makes it.
	Entry, Reached Source
	// Rewrite applies insteadOf.
	Rewrite func(url string) string
}

// Routes returns the ways to a URL from ResolvePart, in the order in which to try them. Parts are
// verified by their hashes, so every way gives the same. Only an http route can lead to a host that the config does not name.
func (r Router) Routes(partURL string) ([]Source, error) {
	written, err := r.Reached.At(partURL)
	if err != nil {
		return nil, err
	}
	target, err := r.Reached.At(r.Rewrite(partURL))
	if err != nil || target.Address.Transport != HTTP && !r.mayOpen(target) {
		target = written
	}
	if target.Address.Transport == Local {
		if !r.mayOpen(target) {
			return nil, ErrLocalPart
		}
		return []Source{target}, nil
	}

	var routes []Source
	own, address := r.Reached.Address, target.Address
	isOwnHost := address.Hostname() == own.Hostname()
	// The entry's way in is the one for which the master has credentials.
	if isOwnHost && (address.Transport != own.Transport || address.Transport == SSH && address.Port == own.Port || r.isDowngrade(target)) {
		start, _ := splitPath(r.Reached.URL, own)
		routes = r.appendRoute(routes, start, address.Path)
	}
	switch {
	case isOwnHost && address.Transport == SSH && own.Transport == SSH && address.Port == own.Port:
		// The repository does not choose the account in which the master's key is used.
	case address.Transport == HTTP || r.mayOpen(target):
		routes = append(routes, target)
	case len(routes) == 0:
		routes = r.appendRoute(routes, "https://"+bracketed(address.Hostname())+"/", address.Path)
	}
	if len(routes) == 0 {
		return nil, errors.New("it has no form that gitsnap may use")
	}
	return routes, nil
}

func (r Router) isDowngrade(target Source) bool {
	return strings.HasPrefix(target.URL, "http://") && strings.HasPrefix(r.Reached.URL, "https://") && target.Address.Port == ""
}

func (r Router) appendRoute(routes []Source, start, path string) []Source {
	if path = strings.TrimPrefix(path, "/"); strings.Contains(start, "://") {
		path = (&url.URL{Path: path}).EscapedPath()
	}
	route, err := r.Reached.At(start + path)
	if err != nil {
		return routes
	}
	return append(routes, route)
}

func bracketed(host string) string {
	if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	return host
}

func (r Router) mayOpen(target Source) bool {
	if target.Address.Transport == Local {
		return r.Reached.Address.Transport == Local && slices.Contains(r.Entry.SubmoduleDirs, filepath.Dir(target.Address.Path))
	}
	return r.TrustIn(target.URL) != Anonymous
}

// Trust says which credentials a server gets.
type Trust int

// The degrees of Trust.
const (
	// Anonymous gets none.
	Anonymous Trust = iota
	// Listed is in credential_hosts. A login that is stored for it goes before the entry's.
	Listed
	// Own is the entry's host.
	Own
)

var usualPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}

// server is where a URL leads. port is never empty.
type server struct{ scheme, host, port string }

func serverOf(rawURL string) (found server, ok bool) {
	_, address, _, err := parseURL(rawURL)
	found = server{scheme: string(address.Transport), host: address.Hostname()}
	if strings.HasPrefix(strings.ToLower(rawURL), "https://") {
		found.scheme = "https"
	}
	found.port = cmp.Or(address.Port, usualPorts[found.scheme])
	return found, err == nil && address.Transport != Local
}

// TrustIn judges the server of a URL. A host that is named without a port is named at the usual one of each scheme.
func (r Router) TrustIn(rawURL string) Trust {
	target, ok := serverOf(rawURL)
	if !ok {
		return Anonymous
	}
	isSafe, isUsual := target.scheme != "http" || r.Entry.InsecureAuth, target.port == usualPorts[target.scheme]
	for _, entry := range []Source{r.Entry, r.Reached} {
		if own, ok := serverOf(entry.URL); ok && (own == target || own.host == target.host && isUsual && isSafe) {
			return Own
		}
	}
	hosts := r.Entry.CredentialHosts
	if isSafe && (slices.Contains(hosts, net.JoinHostPort(target.host, target.port)) || isUsual && slices.Contains(hosts, bracketed(target.host))) {
		return Listed
	}
	return Anonymous
}

// Anonymous returns the source with nothing that could identify the master to a server.
func (s Source) Anonymous() Source {
	s.User, s.PrivateKey, s.ClientCert, s.ClientKey, s.Guest = "", "", "", "", true
	s.Secrets = Secrets{ProxyURL: s.Secrets.ProxyURL}
	return s
}
