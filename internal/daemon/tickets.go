package daemon

import (
	"gitsnap/bridge"
	"gitsnap/internal/tickets"
)

// maxTicketContent keeps what each of a master's workers holds small.
const maxTicketContent = 32 << 10

// fileTicket returns nil unless a file that was just found is also the newest version.
func (s *session) fileTicket(args bridge.Find, file bridge.File) *bridge.Ticket {
	g := s.current()
	env, err := g.fileserver.Catalog(args.Env)
	if err != nil {
		return nil
	}
	hit, _ := env.Find(args.Path)
	if hit == nil || hit.Layer.Store() != file.Store || hit.Blob.String() != file.Blob || uint32(hit.Mode) != file.Mode {
		return nil
	}
	ticket := s.issue(g, tickets.Answer{
		Env: args.Env, Path: args.Path, File: file, Remote: hit.Layer.Remote().Label, Commit: hit.Layer.Commit().String(),
	})
	if ticket != nil && file.Size <= maxTicketContent && file.Size < s.config.Fileserver.ChunkSize {
		ticket.Content, err = s.read(bridge.Read{Store: file.Store, Blob: file.Blob})
		ticket.Whole = err == nil
	}
	return ticket
}

// listTicket is the same for a list.
func (s *session) listTicket(name, tag string) *bridge.Ticket {
	g := s.current()
	if env, err := g.fileserver.Catalog(name); err != nil || len(env.Env) == 0 || env.ID() != tag {
		return nil
	}
	return s.issue(g, tickets.Answer{Env: name})
}

func (s *session) issue(g *generation, answer tickets.Answer) *bridge.Ticket {
	if s.tracksRuns() {
		answer.Revision = s.nameOf(g)
	}
	return s.daemon.holds.tickets.Issue(answer, served{s, g})
}

type served struct {
	s *session
	g *generation
}

func (of served) IsNewest() bool { return !of.s.isOver.Load() && of.s.isCurrent(of.g) }

// withTickets keeps a request in order with the repeats that clients make meanwhile.
func (s *session) withTickets(request bridge.Request, isAbandoned func() bool) (any, error) {
	tickets, before := s.daemon.holds.tickets, s.current()
	tickets.Replay()
	result, err := s.dispatch(request, isAbandoned)
	if before != s.generation.Load() {
		// It may have put a hold on the older commits after a ticket was issued for the newer.
		tickets.Revoke()
	}
	// Whoever learns of a change from this answer must find it in every process.
	tickets.Settle()
	return result, err
}
