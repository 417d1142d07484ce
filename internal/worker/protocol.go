// Package worker does all git work, in processes of its own that the daemon
// can kill: a hung connection, a huge delta or a crash in go-git then costs
// one short-lived process. It is the only user of go-git. A worker writes
// staged packs and extracted objects, and never publishes anything.
package worker

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Verb is the argument that makes the gitsnap binary a worker.
const Verb = "worker"

const pluginName = "git"

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "GITSNAP_WORKER", MagicCookieValue: "git"}

// Reason sorts failures by what should happen next.
type Reason string

// The reasons for a Failure.
const (
	// Transient may pass by itself.
	Transient Reason = "transient"
	// Rejected credentials are retried rarely, so that no account gets locked.
	Rejected Reason = "rejected"
	// Incomplete means that the remote gave no whole pack for the haves. It may give one without them.
	Incomplete Reason = "incomplete"
	// Damaged means that a published pack cannot be read.
	Damaged Reason = "damaged"
)

// Failure is an error with its remedy, in a form that crosses the process boundary.
type Failure struct {
	Reason Reason
	Cause  string
	// Fix is a sentence, or empty.
	Fix string
}

func (f *Failure) Error() string { return strings.TrimSpace(f.Cause + ". " + f.Fix) }

// AsFailure takes any other error as Transient. It returns nil for nil.
func AsFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Reason: Transient, Cause: err.Error()}
}

// HasReason reports whether err is a Failure with that reason.
func HasReason(err error, reason Reason) bool { return err != nil && AsFailure(err).Reason == reason }

func damaged(err error) *Failure {
	return &Failure{Reason: Damaged, Cause: fmt.Sprintf("the cache is damaged (%v)", err), Fix: "It is being fetched again."}
}

// Advertisement is what a remote offers.
type Advertisement struct {
	Refs map[string]store.ID
	// Head is the ref of the default branch, or empty.
	Head string
}

// PackRequest asks for the objects behind Wants.
type PackRequest struct {
	Packs        Packs
	Wants, Haves []store.ID
	// Depth, unless it is 0, limits the history behind each want.
	Depth int
	// Staging is an empty directory for the new pack.
	Staging string
}

// PackResult is a fetched pack in which every wanted commit is complete.
type PackResult struct {
	// Staged is the synced pack without its extension. It is empty if no object was needed.
	Staged string
	// Tips is in the order of the wants.
	Tips []store.Tip
}

// Packs names the published packs of a store.
type Packs struct {
	Dir   store.Dir
	Names []string
}

// ExtractRequest asks for objects to be written out.
type ExtractRequest struct {
	Packs Packs
	Kind  snapshot.Kind
	IDs   []store.ID
}

// CommitRequest asks for a commit by a prefix of its id.
type CommitRequest struct {
	Packs  Packs
	Prefix string
	// Within, unless empty, accepts only these commits and their ancestors.
	Within []store.ID
}

// Result is a call's value or its failure.
type Result[T any] struct {
	Value   T
	Failure *Failure
}

// Service is the worker's side of the calls. Each takes its turn, since
// go-git's storage is not safe for concurrent use.
type Service struct {
	fetch fetcher
	packs packCache
}

// List connects to a remote and reads its refs. The connection stays open for Pack.
func (s *Service) List(source config.Source, result *Result[Advertisement]) error {
	value, err := s.fetch.list(source)
	*result = Result[Advertisement]{value, s.fetch.secrets.scrub(AsFailure(err))}
	return nil
}

// Pack fetches and verifies a pack from the remote of List.
func (s *Service) Pack(request PackRequest, result *Result[PackResult]) error {
	value, err := s.fetch.pack(request, &s.packs)
	*result = Result[PackResult]{value, s.fetch.secrets.scrub(AsFailure(err))}
	return nil
}

// HangUp tells the remote of List that nothing is wanted.
func (s *Service) HangUp(_ bool, _ *Result[bool]) error {
	if pipe, isPipe := s.fetch.session.(*pipeSession); isPipe {
		pipe.hangUp()
	}
	return nil
}

// Extract writes objects to their files.
func (s *Service) Extract(request ExtractRequest, result *Result[bool]) error {
	result.Failure = AsFailure(extract(request, &s.packs))
	return nil
}

// FindCommit returns a zero Tip if there is no such commit.
func (s *Service) FindCommit(request CommitRequest, result *Result[store.Tip]) error {
	value, err := findCommit(request, &s.packs)
	*result = Result[store.Tip]{value, AsFailure(err)}
	return nil
}

type gitPlugin struct{}

func (gitPlugin) Server(*plugin.MuxBroker) (any, error) { return &Service{}, nil }

func (gitPlugin) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) { return client, nil }

// Serve is the main function of a worker process.
func Serve() {
	// A worker is started as /proc/self/exe, which ps would show as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("gitsnap"), 0)
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{pluginName: gitPlugin{}},
		Logger:          hclog.NewNullLogger(),
	})
}
