// Package worker does all git work, in processes of its own that the daemon
// can kill: a hung connection, a huge delta or a crash in go-git then costs
// one process. It is the only user of go-git. A worker writes staged packs
// and extracted objects, and never publishes anything.
package worker

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

// Verb is the argument that makes the gitsnap binary a worker.
const Verb = "worker"

const pluginName = "git"

// maxIdleMemory ends a worker that a large fetch has swollen.
const maxIdleMemory = 32 << 20

var handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "GITSNAP_WORKER", MagicCookieValue: "git"}

// Reason sorts failures by what should happen next.
type Reason string

// The reasons for a Failure.
const (
	// Transient may pass by itself.
	Transient Reason = "transient"
	// TimedOut is Transient, and may say something of the whole host.
	TimedOut Reason = "timed out"
	// Rejected credentials are retried rarely, so that no account gets locked.
	Rejected Reason = "rejected"
	// Incomplete means that the remote gave no whole pack for the haves. It may give one without them.
	Incomplete Reason = "incomplete"
	// Damaged means that a published pack cannot be read.
	Damaged Reason = "damaged"
	// TooLarge is retried rarely too, since each try may be a large download.
	TooLarge Reason = "too large"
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
	if failure := shortage(err); failure != nil {
		return failure
	}
	return &Failure{Reason: Transient, Cause: err.Error()}
}

// shortage names no file, which would be a temporary one and make each failure look new.
func shortage(err error) *Failure {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS:
		return &Failure{Transient, fmt.Sprintf("cannot write to the cache (%v)", errno), FixCache}
	case syscall.EMFILE, syscall.ENFILE:
		return &Failure{Transient, fmt.Sprintf("no file descriptor is left (%v)", errno), "Raise the master's LimitNOFILE."}
	default:
		return nil
	}
}

// FixCache is the fix for a failed write.
const FixCache = "Check the free space and the owner of cachedir."

// IsCacheFull reports whether err is a write that failed for want of space.
func IsCacheFull(err error) bool { return err != nil && AsFailure(err).Fix == FixCache }

// HasReason reports whether err is a Failure with that reason.
func HasReason(err error, reason Reason) bool { return err != nil && AsFailure(err).Reason == reason }

func damaged(err error) *Failure {
	return &Failure{Reason: Damaged, Cause: fmt.Sprintf("the cache is damaged (%v)", err), Fix: "It is being fetched again."}
}

// Advertisement is what a remote offers.
type Advertisement struct {
	// Refs has only those that a refspec maps.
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
	// Staging is an empty directory for the new pack, and Earlier lists the packs of this fetch that are staged already.
	Staging string
	Earlier []string
	// Complete holds trees that are whole in Packs, so that only what a push has changed is inspected.
	Complete snapshot.Extents
}

// PackResult is a fetched pack in which every wanted commit is complete.
type PackResult struct {
	// Staged is the synced pack without its extension. It is empty if no object was needed.
	Staged string
	// Tips is in the order of the wants.
	Tips []store.Tip
	// WithLFS lists those of their commits that may have LFS files.
	WithLFS []store.ID
	// Complete holds more such trees as those of the request.
	Complete snapshot.Extents
	// Refusal is set, and nothing else, if the download was broken off at a limit.
	Refusal *snapshot.Flaw
}

// Packs names the published packs of a store.
type Packs struct {
	Dir   store.Dir
	Names []string
}

// ExtractRequest asks for objects to be written out.
type ExtractRequest struct {
	Packs Packs
	// Staged lists more packs.
	Staged []string
	Kind   snapshot.Kind
	IDs    []store.ID
}

// CommitRequest asks for a commit by a prefix of its id.
type CommitRequest struct {
	Packs  Packs
	Prefix string
	// Within, unless empty, accepts only these commits and their ancestors.
	Within []store.ID
	Limits config.Limits
}

// Result is a call's value or its failure.
type Result[T any] struct {
	Value   T
	Failure *Failure
	// Mended describes the damage that the call has repaired on its way.
	Mended []string
}

// Service is the worker's side of the calls. It takes one at a time.
type Service struct {
	fetch fetcher
	packs packCache
	// shrink gives back the memory of an idle worker.
	shrink *time.Timer
}

func answer[T any](s *Service, result *Result[T], value T, err error) error {
	*result = Result[T]{value, s.fetch.secrets.scrub(AsFailure(err)), s.packs.mended}
	s.packs.mended = nil
	return nil
}

// List connects to a remote and reads its refs. The connection stays open for Pack.
func (s *Service) List(source config.Source, result *Result[Advertisement]) error {
	value, err := s.fetch.list(source)
	return answer(s, result, value, err)
}

// Pack fetches and verifies a pack from the remote of List.
func (s *Service) Pack(request PackRequest, result *Result[PackResult]) error {
	value, err := s.fetch.pack(request, &s.packs)
	return answer(s, result, value, err)
}

// HangUp ends the talk with the remote of List. Its value says whether the worker can take another.
func (s *Service) HangUp(_ bool, result *Result[bool]) error {
	result.Value = s.fetch.hangUp()
	s.fetch = fetcher{gitConfig: s.fetch.gitConfig}
	if s.packs.cache != nil {
		s.packs.cache.Empty()
	}
	if s.shrink == nil {
		s.shrink = time.AfterFunc(time.Second, debug.FreeOSMemory)
	}
	s.shrink.Reset(time.Second)
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(memory)
	result.Value = result.Value && memory[0].Value.Uint64() < maxIdleMemory
	return nil
}

// Extract writes objects to their files.
func (s *Service) Extract(request ExtractRequest, result *Result[bool]) error {
	return answer(s, result, true, extract(request, &s.packs))
}

// FindCommit returns a zero Tip if there is no such commit.
func (s *Service) FindCommit(request CommitRequest, result *Result[store.Tip]) error {
	value, err := findCommit(request, &s.packs)
	return answer(s, result, value, err)
}

type gitPlugin struct{}

func (gitPlugin) Server(*plugin.MuxBroker) (any, error) { return &Service{}, nil }

func (gitPlugin) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) { return client, nil }

// Serve is the main function of a worker process.
func Serve() {
	// A worker is started as /proc/self/exe, which ps would show as "exe".
	_ = os.WriteFile("/proc/self/comm", []byte("gitsnap"), 0)
	// Azure DevOps demands multi_ack. go-git reads its answers as long as all haves are sent at once.
	transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{pluginName: gitPlugin{}},
		Logger:          hclog.NewNullLogger(),
	})
}
