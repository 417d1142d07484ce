package giturl

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// remoteHelper is git's <transport>::<address>, which runs a program.
var remoteHelper = regexp.MustCompile(`^[\w+.-]*::`)

// Resolve reads a URL that a repository gives for a submodule or an LFS server. As for git, one that starts with
// ./ or ../ is relative to parent, the repository's own. The result has no http login, and may be shown.
func Resolve(parent, raw string) (string, error) {
	if remoteHelper.MatchString(raw) {
		return "", errors.New("it names a remote helper")
	}
	if strings.HasPrefix(raw, "./") || strings.HasPrefix(raw, "../") {
		var err error
		if raw, err = joinRelative(parent, raw); err != nil {
			return "", err
		}
	}
	shown, address, _, err := Parse(raw)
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
	_, address, _, err := Parse(parent)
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

// joinPath takes a start from splitPath.
func joinPath(start, path string) string {
	path = strings.TrimPrefix(path, "/")
	if strings.Contains(start, "://") {
		path = (&url.URL{Path: path}).EscapedPath()
	}
	return start + path
}

// WithPath returns the URL of another repository on the server of a valid URL, by the same way in.
func WithPath(shown string, address Address, path string) string {
	start, _ := splitPath(shown, address)
	return joinPath(start, path)
}
