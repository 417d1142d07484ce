// Package submodule gets the commits that a .gitmodules file points at. It runs only in workers, and publishes nothing.
package submodule

import (
	"errors"
	"path"
	"regexp"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/giturl"
)

// Modules is a .gitmodules file.
type Modules struct {
	byPath map[string]module
	// err matters only if the commit has a submodule.
	err error
}

type module struct {
	url       string
	isLeftOut bool
}

// ignoredName is one that git passes over, since it names a directory under .git.
var ignoredName = regexp.MustCompile(`^$|(^|[/\\])\.\.([/\\]|$)`)

// Parse keeps its error for URLOf.
func Parse(content []byte) Modules {
	values, order, err := git.ParseSettings(content)
	parsed := Modules{map[string]module{}, err}
	for _, name := range order {
		if name.Section != "submodule" || name.Key != "path" || ignoredName.MatchString(name.Subsection) {
			continue
		}
		value := func(key string) string {
			name.Key = key
			return values[name]
		}
		// git knows only the exact path, so no other spelling takes its place.
		clean := path.Clean(value("path"))
		if _, isTaken := parsed.byPath[clean]; !isTaken || clean == value("path") {
			parsed.byPath[clean] = module{value("url"), value("update") == "none"}
		}
	}
	return parsed
}

// URLOf returns "" for a submodule that is to be left out. shown is its path for messages.
func (m Modules) URLOf(path, shown, parent string, source config.Source) (string, error) {
	found := m.byPath[path]
	switch {
	case m.err != nil:
		return "", fault.Bad("the .gitmodules for its submodule %.200q cannot be read: %v", shown, m.err).WithFix("Correct that file, and push")
	case found.isLeftOut:
		return "", nil
	case found.url == "":
		return "", fault.Bad("its submodule %.200q has no URL in .gitmodules", shown).
			WithFix("Add it with git submodule add, or take it out with git rm --cached, and push")
	}
	url, err := giturl.Resolve(parent, found.url)
	if err == nil {
		// Asked here too, so that the answer does not depend on whether the commit is in the cache.
		_, err = config.Router{Entry: source, Reached: source}.Routes(url)
	}
	if err == nil {
		return url, nil
	}
	fix := "Give it a URL on a server in .gitmodules, and push"
	if errors.Is(err, config.ErrLocalPath) && source.Address.Transport == giturl.Local {
		fix = "Add the directory that holds that repository to submodule_dirs"
	}
	return "", fault.Bad("the URL %.200q of its submodule %.200q is not allowed: %v", giturl.Redact(found.url), shown, err).WithFix(fix)
}
