package daemon

import (
	"errors"
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/lease"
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
			objects[s.mirrorAt[index].Key], needed[index] = s.mirrorAt[index].Objects, request.Needs(remote)
			index++
		}
	}
	s.awaitWarm(func(i int) bool { return needed[i] })
	g, err := s.pillarGeneration(args)
	if err != nil {
		return nil, err
	}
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
			s.noteUse(args.Caller, lease.Pillar, layer.Ref(), layer)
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

func (s *session) pillarGeneration(args bridge.Pillar) (*generation, error) {
	if args.Generation == "" {
		g, _, err := s.generationFor(args.Caller, func(_, _ *generation) bool { return true })
		return g, err
	}
	if g := s.named(args.Generation); g != nil {
		return g, nil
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
