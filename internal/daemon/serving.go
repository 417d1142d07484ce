package daemon

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/history"
	"gitsnap/internal/view"
)

// knownEnvs lists the environments of both halves and of the pins, sorted.
func (g *generation) knownEnvs() []string {
	envs := slices.Concat(g.fileserver.Envs(), []string{config.BaseEnv}, slices.Collect(maps.Keys(g.pins.All())))
	for _, remote := range slices.Concat(g.pillar...) {
		envs = append(envs, remote.Envs()...)
	}
	slices.Sort(envs)
	return slices.Compact(envs)
}

func (s *session) asServed(index int, layer *view.Layer) history.Served {
	if layer == nil {
		return history.Served{}
	}
	return history.Served{Ref: layer.Ref(), Tip: layer.Tip(), Store: layer.Store(), Policy: s.remotes[index].Policy}
}

// serving leaves out the environments to which the remote at an index gives nothing.
func (s *session) serving(g *generation, index int, envs []string) map[string]history.Served {
	serving := map[string]history.Served{}
	for _, env := range envs {
		if layer, err := g.entries[index].Served(env); err != nil {
			serving[env] = history.Served{Refused: true}
		} else if layer != nil {
			serving[env] = s.asServed(index, layer)
		}
	}
	return serving
}

// generationID follows from the commits and their places alone. Unlike the name
// on the shelf, it is the same on masters with other URLs, logins and packs.
func (s *session) generationID(g *generation) string {
	sum, envs := sha256.New(), g.envs()
	for i := range s.remotes {
		serving := s.serving(g, i, envs)
		for _, env := range envs {
			if commit := serving[env].Tip.Commit; !commit.IsZero() {
				sum.Write(fmt.Appendf(nil, "%d %s %q %s\n", i, s.half(i), env, commit))
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

func (s *session) entryIDs() []string {
	ids := make([]string, len(s.remotes))
	for i, remote := range s.remotes {
		ids[i] = remote.ID
	}
	return ids
}
