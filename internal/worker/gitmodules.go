package worker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/go-git/gcfg"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

// setting names a value in a file of git's config format. Section and key are in lower case.
type setting struct{ section, subsection, key string }

// parseSettings returns the last value of each setting, and the settings in their order. It follows no include.
func parseSettings(content []byte) (values map[setting]string, order []setting, err error) {
	values = map[setting]string{}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	err = gcfg.ReadWithCallback(bytes.NewReader(content), func(section, subsection, key, value string, _ bool) error {
		name := setting{strings.ToLower(section), subsection, strings.ToLower(key)}
		values[name], order = value, append(order, name)
		return nil
	})
	if err != nil {
		// The parser's own words may quote a line that holds a token.
		return nil, nil, errors.New("it is not in git's config format")
	}
	return values, order, nil
}

// modules is a .gitmodules file.
type modules struct {
	byPath map[string]module
	// err matters only if the commit has a submodule.
	err error
}

type module struct {
	url       string
	isLeftOut bool
}

func parseModules(content []byte) modules {
	values, order, err := parseSettings(content)
	parsed := modules{map[string]module{}, err}
	for _, name := range order {
		if name.section == "submodule" && name.key == "path" {
			value := func(key string) string { return values[setting{name.section, name.subsection, key}] }
			parsed.byPath[path.Clean(value("path"))] = module{value("url"), value("update") == "none"}
		}
	}
	return parsed
}

// urlOf returns "" for a submodule that is to be left out. shown is its path for messages.
func (m modules) urlOf(path, shown, parent string, source config.Source) (string, error) {
	found := m.byPath[path]
	switch {
	case m.err != nil:
		return "", &partFlaw{fmt.Sprintf("the .gitmodules for its submodule %.200q cannot be read: %v", shown, m.err), "Correct that file, and push"}
	case found.isLeftOut:
		return "", nil
	case found.url == "":
		return "", &partFlaw{fmt.Sprintf("its submodule %.200q has no URL in .gitmodules", shown),
			"Add it with git submodule add, or take it out with git rm --cached, and push"}
	}
	url, err := giturl.Resolve(parent, found.url)
	if err == nil {
		// Asked here too, so that the verdict does not depend on whether the commit is in the cache.
		_, err = config.Router{Entry: source, Reached: source}.Routes(url)
	}
	if err == nil {
		return url, nil
	}
	fix := "Give it a URL on a server in .gitmodules, and push"
	if errors.Is(err, config.ErrLocalPart) && source.Address.Transport == giturl.Local {
		fix = "Add the directory that holds that repository to submodule_dirs"
	}
	return "", &partFlaw{fmt.Sprintf("the URL %.200q of its submodule %.200q is not allowed: %v", giturl.Redact(found.url), shown, err), fix}
}

// parseLFSConfig returns the server that an .lfsconfig names, or "".
func parseLFSConfig(content []byte, repository string) (string, error) {
	values, _, err := parseSettings(content)
	raw := cmp.Or(values[setting{"lfs", "", "url"}], values[setting{"remote", "origin", "lfsurl"}])
	if raw == "" {
		return "", err
	}
	url, err := giturl.Resolve(repository, raw)
	if server, _ := (config.Source{}).At(url); server.Address.Transport == giturl.Local {
		return "", config.ErrLocalPart
	}
	return url, err
}
