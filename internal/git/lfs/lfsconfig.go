package lfs

import (
	"cmp"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/giturl"
)

// ParseConfig returns the server that an .lfsconfig names, or "".
func ParseConfig(content []byte, repository string) (string, error) {
	values, _, err := git.ParseSettings(content)
	raw := cmp.Or(values[git.Setting{Section: "lfs", Key: "url"}], values[git.Setting{Section: "remote", Subsection: "origin", Key: "lfsurl"}])
	if raw == "" {
		return "", err
	}
	url, err := giturl.Resolve(repository, raw)
	if server, _ := (config.Source{}).At(url); server.Address.Transport == giturl.Local {
		return "", config.ErrLocalPath
	}
	return url, err
}
