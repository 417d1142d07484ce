package config

import (
	"errors"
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

// OverHTTPS returns the URL at which a forge also serves what it has at an ssh or git address.
func (a Address) OverHTTPS() string { return joinPath("https://"+bracketed(a.Hostname())+"/", a.Path) }

// joinPath takes a start from splitPath.
func joinPath(start, path string) string {
	if path = strings.TrimPrefix(path, "/"); strings.Contains(start, "://") {
		path = (&url.URL{Path: path}).EscapedPath()
	}
	return start + path
}

// Router holds the rules for reaching the parts of an entry's commits.
type Router struct {
	// Entry is the source as the config has it, and Reached as git's insteadOf makes it.
	Entry, Reached Source
	// Rewrite applies insteadOf, unless it is nil.
	Rewrite func(url string) string
}

// Routes returns the ways to a URL from ResolvePart, in the order in which to try them. Parts are
// verified by their hashes, so every way gives the same. Only an http route can lead to a host that the config does not name.
func (r Router) Routes(partURL string) ([]Source, error) {
	target, err := r.target(partURL)
	if err != nil {
		return nil, err
	}
	own, address := r.Reached.Address, target.Address
	if address.Transport == Local {
		if !r.mayOpen(target) {
			return nil, ErrLocalPart
		}
		return []Source{target}, nil
	}

	var routes []Source
	isOwnHost := address.Hostname() == own.Hostname()
	switch {
	case !isOwnHost:
	case address.Transport != own.Transport || r.isDowngrade(target):
		// The entry's way in is the one for which the master has credentials.
		start, _ := splitPath(r.Reached.URL, own)
		routes = r.appendRoute(routes, joinPath(start, address.Path))
	case address.Transport == SSH && r.TrustIn(target.URL) == Own:
		// The repository does not choose the account in which the master's key is used.
		target.Address.Host = own.Host
	}
	if address.Transport == HTTP || r.mayOpen(target) {
		routes = append(routes, target)
	} else if len(routes) == 0 {
		routes = r.appendRoute(routes, address.OverHTTPS())
	}
	if len(routes) == 0 {
		return nil, errors.New("it has no form that gitsnap may use")
	}
	return routes, nil
}

// target heeds insteadOf only where that leads to a place that the URL itself could name.
func (r Router) target(partURL string) (Source, error) {
	if r.Rewrite != nil {
		if rewritten, err := r.Reached.At(r.Rewrite(partURL)); err == nil && (rewritten.Address.Transport == HTTP || r.mayOpen(rewritten)) {
			return rewritten, nil
		}
	}
	return r.Reached.At(partURL)
}

func (r Router) isDowngrade(target Source) bool {
	return strings.HasPrefix(target.URL, "http://") && strings.HasPrefix(r.Reached.URL, "https://") && target.Address.Port == ""
}

func (r Router) appendRoute(routes []Source, rawURL string) []Source {
	route, err := r.Reached.At(rawURL)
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
