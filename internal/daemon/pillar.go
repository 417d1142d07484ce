package daemon

import (
	"fmt"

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
	for _, remote := range block.Remotes {
		if mirror := s.mirrors[&remote.Remote]; request.Needs(remote) {
			mirror.AwaitWarm()
			objects[mirror.Key] = mirror.Objects
		}
	}
	plan, err := view.PlanPillar(block, s.current().pillar[args.Block], request)
	if err != nil {
		return nil, err
	}

	renders := make([]bridge.Render, len(plan))
	exported := map[string]bridge.Root{}
	for i, render := range plan {
		renders[i].Env = render.Env
		for _, layer := range render.Roots {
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

func (s *session) export(layer view.Layer, objects *snapshot.Objects) (bridge.Root, error) {
	content, err := layer.Content(s.daemon.warnOnce)
	if err != nil {
		return bridge.Root{}, err
	}
	dir, err := objects.Export(content.Files)
	return bridge.Root{Path: dir, Files: len(content.Files)}, layer.Wrap(err)
}
