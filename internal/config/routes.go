package config

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/internal/giturl"
)

// ErrLocalPath is the error for a URL in a repository that leads to the master's own files.
var ErrLocalPath = errors.New("it is a path on the master")

// Router holds the rules for reaching the submodules and LFS files of an entry's commits.
type Router struct {
	// Entry is the source as the config has it, and Reached as git's insteadOf makes it.
	Entry, Reached Source
	// Rewrite applies insteadOf, unless it is nil.
	Rewrite func(url string) string
}

// Routes returns the ways to a URL from giturl.Resolve, in the order in which to try them. Dependencies are
// verified by their hashes, so every way gives the same. Only an http route can lead to a host that the config does not name.
func (r Router) Routes(rawURL string) ([]Source, error) {
	target, err := r.target(rawURL)
	if err != nil {
		return nil, err
	}
	own, address := r.Reached.Address, target.Address
	if address.Transport == giturl.Local {
		if !r.mayOpen(target) {
			return nil, ErrLocalPath
		}
		return []Source{target}, nil
	}

	var routes []Source
	isOwnHost := address.Hostname() == own.Hostname()
	switch {
	case !isOwnHost:
	case address.Transport != own.Transport || r.isDowngrade(target):
		// The entry's way in is the one for which the master has credentials.
		routes = r.appendRoute(routes, giturl.WithPath(r.Reached.URL, own, address.Path))
	case address.Transport == giturl.SSH && r.AccessOf(target.URL) == Own:
		// The repository does not choose the account in which the master's key is used.
		target.Address.Host = own.Host
	}
	if address.Transport == giturl.HTTP || r.mayOpen(target) {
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
func (r Router) target(rawURL string) (Source, error) {
	if r.Rewrite != nil {
		if rewritten, err := r.Reached.At(r.Rewrite(rawURL)); err == nil && (rewritten.Address.Transport == giturl.HTTP || r.mayOpen(rewritten)) {
			return rewritten, nil
		}
	}
	return r.Reached.At(rawURL)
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

func (r Router) mayOpen(target Source) bool {
	if target.Address.Transport == giturl.Local {
		return r.Reached.Address.Transport == giturl.Local && slices.Contains(r.Entry.SubmoduleDirs, filepath.Dir(target.Address.Path))
	}
	return r.AccessOf(target.URL) != Anonymous
}
