package worker

import (
	"context"
	"encoding/gob"
	"fmt"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/git/compose"
	"gitsnap/internal/git/lfs"
	"gitsnap/internal/git/transport"
)

// All that a worker can do. The function behind each says what that is.
var (
	Extract         = offline("Extract", func(s git.Objects, request git.ExtractRequest) (bool, error) { return true, s.Extract(request) })
	FindCommit      = offline("FindCommit", git.Objects.FindCommit)
	FindID          = offline("FindID", git.Objects.FindID)
	ListCommits     = offline("ListCommits", git.Objects.List)
	Describe        = offline("Describe", git.Objects.Describe)
	CheckSignatures = offline("CheckSignatures", git.Objects.CheckSignatures)
	Incomplete      = offline("Incomplete", git.Objects.Incomplete)
	Fsck            = offline("Fsck", git.Objects.Fsck)
	FindUnused      = offline("FindUnused", git.Objects.FindUnused)
	Repack          = offline("Repack", git.Objects.Repack)
	FindPointers    = offline("FindPointers", lfs.FindPointers)
	Compose         = offline("Compose", compose.Compose)
	FindLFS         = offline("FindLFS", compose.FindLFS)
	ListLFS         = offline("ListLFS", compose.ListLFS)

	// List leaves the connection open for one Fetch.
	List = define("List", func(s *Service, _ git.Objects, source config.Source) (listing transport.Listing, err error) {
		s.conn, err = s.client.Connect(source)
		if err != nil {
			return listing, err
		}
		return s.conn.List(source.Refspecs)
	})
	Fetch = define("Fetch", func(s *Service, objects git.Objects, request git.FetchRequest) (git.Fetched, error) {
		return objects.Fetch(s.conn, request)
	})
	FetchDependencies = define("FetchDependencies", func(s *Service, objects git.Objects, request compose.FetchRequest) (compose.Fetched, error) {
		return compose.Fetch(s.client, objects, request)
	})
	hangUp = define("HangUp", func(s *Service, _ git.Objects, _ bool) (bool, error) { return s.rest(), nil })
)

// Op is a function that runs in a worker, on some packs.
type Op[In, Out any] struct{ name string }

var handlers = map[string]func(*Service, git.Objects, any) (any, error){}

func define[In, Out any](name string, handle func(*Service, git.Objects, In) (Out, error)) Op[In, Out] {
	gob.Register(*new(In))
	gob.Register(*new(Out))
	handlers[name] = func(s *Service, objects git.Objects, args any) (any, error) { return handle(s, objects, args.(In)) }
	return Op[In, Out]{name}
}

func offline[In, Out any](name string, handle func(git.Objects, In) (Out, error)) Op[In, Out] {
	return define(name, func(_ *Service, objects git.Objects, args In) (Out, error) { return handle(objects, args) })
}

// Call kills the worker if ctx ends first, and then returns the context's cause.
func (op Op[In, Out]) Call(ctx context.Context, p *Process, packs git.Packs, args In) (Out, error) {
	defer p.killIfStopped()()
	stop := context.AfterFunc(ctx, p.kill)
	var response Response
	err := p.rpc.Call("Plugin.Call", Request{op.name, packs, args}, &response)
	for _, what := range response.Mended {
		p.log.Warn(what + "; rebuilt it")
	}
	value, _ := response.Value.(Out)
	switch {
	case !stop():
		return value, context.Cause(ctx)
	case err != nil:
		return value, p.crashed(err)
	case response.Fault != nil:
		return value, response.Fault
	}
	return value, nil
}

// WithTimeout bounds calls by gitsnap_fetch_timeout, or a part of it. what says what has then not happened.
func WithTimeout(ctx context.Context, timeout time.Duration, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fault.New(fault.TimedOut, fmt.Sprintf("%s within %v", what, timeout),
		"Check the server and the network, or raise gitsnap_fetch_timeout."))
}
