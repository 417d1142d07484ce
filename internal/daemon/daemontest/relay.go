package daemontest

import (
	"time"

	"gitsnap/bridge"
)

// JustFiles has one remote and no pillar.
const JustFiles = "gitfs_remotes: [%q]\ncompile_events: true"

// Watch asks for the relay's work.
func (m *Master) Watch() bridge.Work { return Call[bridge.Work](m, bridge.OpWatch, bridge.Watch{}) }

// Tell passes on one event.
func (m *Master) Tell(event bridge.Heard) {
	if event.At == 0 {
		event.At = float64(time.Now().UnixMicro()) / 1e6
	}
	Call[bool](m, bridge.OpHeard, bridge.Batch{Heard: []bridge.Heard{event}})
}

// Publish tells of a job.
func (m *Master) Publish(jid, fun string, minions ...string) {
	m.Tell(bridge.Heard{Kind: bridge.HeardPublished, Minions: minions, Job: bridge.Job{JID: jid, Funs: []string{fun}}})
}

// Relay sends each barrier back, answers each refresh, and publishes no question.
func (s *Site) Relay(watch bridge.Watch, config string, args ...any) {
	relay := s.Configure(config, args...)
	go func() {
		for {
			work, err := bridge.Call[bridge.Work](relay.Client, bridge.OpWatch, watch)
			if err != nil {
				return
			}
			heard := []bridge.Heard{{Kind: bridge.HeardBarrier, Barrier: work.Barrier}}
			for _, minion := range work.Refresh {
				heard = append(heard, bridge.Heard{Kind: bridge.HeardReturned, Minion: minion, Job: bridge.Job{Funs: bridge.RefreshJob}})
			}
			_, _ = bridge.Call[bool](relay.Client, bridge.OpHeard, bridge.Batch{Heard: heard})
		}
	}()
}

// As is the minion web1 at a step.
func As(step string) bridge.Caller { return bridge.Caller{Minion: "web1", Step: step} }

// Begin starts a run of web1.
func (m *Master) Begin() {
	Call[[]string](m, bridge.OpEnvs, bridge.Envs{Caller: As(bridge.StepStart)})
}

// Size tells versions apart without a second request.
func (m *Master) Size(path string) int64 {
	return Call[*bridge.File](m, bridge.OpFind, bridge.Find{Env: "base", Path: path, Caller: As(bridge.StepFiles)}).Size
}

// HashOnly is the offset of a request for a hash.
const HashOnly = -1

// Ask makes a minion's request, as a shim without a ticket does.
func (m *Master) Ask(minion, path string, offset int64) *bridge.FileWithChunk {
	m.T.Helper()
	return Call[*bridge.FileWithChunk](m, bridge.OpFind, Finding(minion, path, offset))
}

// Finding is the request that Ask makes.
func Finding(minion, path string, offset int64) bridge.Find {
	find := bridge.Find{
		Env: "base", Path: path, Caller: bridge.Caller{Minion: minion, Step: bridge.StepFiles},
		Reader: bridge.Repeat{Minion: minion}.Reader(), InlineUpTo: 1 << 20, WantsTicket: true,
	}
	if offset != HashOnly {
		find.Offset = &offset
	}
	return find
}
