package daemon

import (
	"errors"
	"fmt"
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/view"
)

func (s *session) pillar(args bridge.Pillar) ([]bridge.Render, error) {
	if err := s.config.PillarErr; err != nil {
		return nil, err
	}
	if args.Block < 0 || args.Block >= len(s.config.Pillar) {
		return nil, fmt.Errorf("ext_pillar has no gitsnap block %d", args.Block+1)
	}
	block := s.config.Pillar[args.Block]
	request := view.PillarRequest{PillarEnv: args.PillarEnv, SaltEnv: args.SaltEnv, EnvFromSaltEnv: args.EnvFromSaltEnv}
	objects := map[string]*snapshot.Objects{}
	// The later blocks keep to this one's generation, so it must have their remotes too.
	needed, index := map[int]bool{}, len(s.config.Fileserver.Remotes)
	for _, block := range s.config.Pillar {
		for _, remote := range block.Remotes {
			m := s.deployer.Remotes[index].Mirror
			objects[m.Key], needed[index] = m.Objects, request.Needs(remote)
			index++
		}
	}
	s.awaitWarm(func(i int) bool { return needed[i] })
	generations, err := s.pillarGenerations(args, request)
	if err != nil {
		return nil, err
	}
	g := generations[len(generations)-1]
	plan, err := view.PlanPillar(block, g.pillar[args.Block], request)
	if err != nil {
		return nil, err
	}

	renders := make([]bridge.Render, len(plan))
	exported := map[string]bridge.Root{}
	for i, render := range plan {
		renders[i].Env, renders[i].DataOnly = render.Env, block.DataOnly
		if len(s.config.Pillar) > 1 {
			renders[i].Generation = s.nameOf(g)
		}
		for _, layer := range render.Roots {
			for _, alike := range generations {
				s.noteUse(args.Caller, alike, bridge.KindPillar, layer.Ref(), layer)
			}
			id := layer.ID()
			if _, done := exported[id]; !done {
				if exported[id], err = s.export(layer, objects[layer.Store()]); err != nil {
					return nil, err
				}
			}
			renders[i].Roots = append(renders[i].Roots, exported[id])
		}
	}
	return renders, nil
}

// pillarCommits names what all blocks render, since the later ones keep to the first one's generation.
func (s *session) pillarCommits(g *generation, request view.PillarRequest) (names []string) {
	for i, block := range s.config.Pillar {
		plan, err := view.PlanPillar(block, g.pillar[i], request)
		names = append(names, bridge.ErrorText(err))
		for _, render := range plan {
			for _, layer := range render.Roots {
				names = append(names, render.Env, layer.Commit().String(), layer.ID())
			}
		}
	}
	return names
}

func (s *session) pillarGenerations(args bridge.Pillar, request view.PillarRequest) ([]*generation, error) {
	if args.Generation == "" {
		return s.generationsFor(args.Caller, func(a, b *generation) bool {
			return !slices.Equal(s.pillarCommits(a, request), s.pillarCommits(b, request))
		})
	}
	if g := s.named(args.Generation); g != nil {
		return []*generation{g}, nil
	}
	return nil, errors.New("the commits of an earlier block of ext_pillar are lost from the cache. Run the job again")
}

func (s *session) export(layer view.Layer, objects *snapshot.Objects) (bridge.Root, error) {
	content, err := layer.Content(s.daemon.warnOnce)
	if err != nil {
		return bridge.Root{}, err
	}
	dir, err := objects.Export(layer.Tree(), content.Files)
	return bridge.Root{Path: dir, Files: len(content.Files)}, layer.Wrap(err)
}
