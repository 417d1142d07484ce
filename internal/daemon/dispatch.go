package daemon

import (
	"fmt"

	"gitsnap/bridge"
)

func (s *session) dispatch(request bridge.Request, isAbandoned func() bool) (any, error) {
	switch request.Op {
	case bridge.OpUpdate:
		return bridge.Dispatch(request, func(args bridge.Update) (bridge.Report[bridge.Outcome], error) { return s.update(args, isAbandoned) })
	case bridge.OpUpdatePillar:
		return bridge.Dispatch(request, s.updatePillar)
	}
	s.startPolling()
	switch request.Op {
	case bridge.OpPing:
		s.current()
		return true, nil
	case bridge.OpEnvs:
		return bridge.Dispatch(request, failingRun(s, s.envs))
	case bridge.OpFind:
		return bridge.Dispatch(request, failingRun(s, s.findWithChunk))
	case bridge.OpRead:
		return bridge.Dispatch(request, failingRun(s, s.read))
	case bridge.OpLocate:
		return bridge.Dispatch(request, s.locate)
	case bridge.OpList:
		return bridge.Dispatch(request, failingRun(s, s.list))
	case bridge.OpPillar:
		return bridge.Dispatch(request, failingRun(s, s.pillar))
	case bridge.OpStatus:
		return s.status(), nil
	case bridge.OpExplain:
		return bridge.Dispatch(request, s.explain)
	case bridge.OpDoctor:
		return bridge.Dispatch(request, s.doctor)
	case bridge.OpNews:
		return bridge.Dispatch(request, s.news)
	case bridge.OpWatch:
		return bridge.Dispatch(request, s.watch)
	case bridge.OpLock:
		return bridge.Dispatch(request, s.deployer.Lock)
	case bridge.OpUnlock:
		return bridge.Dispatch(request, s.deployer.Unlock)
	case bridge.OpPin:
		return bridge.Dispatch(request, withAutoSync(s, s.deployer.Pin))
	case bridge.OpUnpin:
		return bridge.Dispatch(request, withAutoSync(s, s.deployer.Unpin))
	case bridge.OpRollback:
		return bridge.Dispatch(request, withAutoSync(s, s.deployer.Rollback))
	case bridge.OpHistory:
		return bridge.Dispatch(request, s.deployer.History)
	case bridge.OpPurgeHistory:
		return s.purgeHistory(), nil
	case bridge.OpDiff:
		return bridge.Dispatch(request, s.deployer.Diff)
	case bridge.OpUpdateEvent:
		return bridge.Dispatch(request, s.updateEvent)
	case bridge.OpModules:
		return bridge.Dispatch(request, s.modules)
	}
	return nil, fmt.Errorf("unknown operation %q", request.Op)
}
