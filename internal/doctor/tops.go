package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/view"
)

// topFile is the path of both the state and the pillar top file.
func (e *exam) topFile() string {
	return cmp.Or(strings.TrimLeft(strings.TrimPrefix(e.StateTop, "salt://"), "/"), "top.sls")
}

func (e *exam) checkTops() {
	var joining []string
	hasStray := false
	for _, env := range e.envs {
		if e.StateTopSaltenv != "" && env.name != e.StateTopSaltenv {
			continue
		}
		winner := e.checkShadowedTops(env)
		if winner != nil {
			joining = append(joining, fmt.Sprintf("environment %s: %s of remote %s", env.name, winner.Layer.Ref(), winner.Layer.Remote().Label))
			hasStray = hasStray || env.name != config.BaseEnv && e.StateTopSaltenv == "" && !e.isNamed(env.name)
		}
	}
	if hasStray {
		e.add(bridge.LevelWarning, "top", "each of these refs has a top file, and all of them join every highstate that names no saltenv",
			"Delete the refs that are no environment, list the environments in gitfs_saltenv_whitelist, or set state_top_saltenv.", joining...)
	}
	if len(joining) == 0 {
		e.checkMisplacedTop()
	}
}

// checkShadowedTops returns the environment's top file, or nil.
func (e *exam) checkShadowedTops(env namedEnv) (winner *view.Hit) {
	for _, layer := range env.Env {
		hit, err := view.Env{layer}.Find(e.topFile())
		switch {
		case e.unreadable(err) || hit == nil:
		case winner == nil:
			winner = hit
		case hit.Blob != winner.Blob:
			e.add(bridge.LevelWarning, "top", winner.Collision(*hit)+" in these environments",
				"Salt reads one top file in each environment. Merge them into the first, and remove the other.", env.name)
		}
	}
	return winner
}

// isNamed reports whether the config spells out an environment, which is then no forgotten branch.
func (e *exam) isNamed(env string) bool {
	return slices.ContainsFunc(e.Config.Fileserver.Remotes, func(remote *config.FileRemote) bool {
		_, isConfigured := remote.Envs[env]
		return isConfigured || slices.Contains(remote.Filter.Whitelist, env)
	})
}

func (e *exam) checkMisplacedTop() {
	for _, explanation := range e.Fileserver.Explain(cmp.Or(e.StateTopSaltenv, config.BaseEnv), e.topFile()) {
		if explanation.Misplaced {
			e.add(bridge.LevelWarning, "top", fmt.Sprintf("remote %s has a top file that Salt cannot find: %s", explanation.Remote.Label, explanation.Reason),
				"Move it to where salt://"+e.topFile()+" leads, or change root, mountpoint or state_top.")
		}
	}
}
