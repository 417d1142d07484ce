package mirror

import (
	"iter"
	"log/slog"
	"maps"
	"slices"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/gc"
	"gitsnap/internal/repo"
	"gitsnap/internal/store"
	"gitsnap/internal/verify"
)

//nolint:revive // these have moved
type (
	Attempt     = repo.Attempt
	Unpublished = repo.Unpublished
	Retention   = gc.Retention
	Warden      = verify.Verifier
)

// These are in verify.
const (
	ByMinion   = verify.ByMinion
	ByOperator = verify.ByOperator
)

// Options is Config.
type Options struct {
	StoresDir, SocketDir string
	OwnsCache            func() bool
	ColdWait             time.Duration
	Log                  *slog.Logger
	OnChange             func()
	Observe              func(m *Mirror, took time.Duration, err error)
	Holds                func(key, lineage string) ([]*store.Manifest, []store.ID)
	Remembered           func(lineage string) *store.Manifest
	IsPinned             func(key string) bool
}

type keepSet struct{ Options }

func (k keepSet) InUse(key, lineage string) ([]*store.Manifest, []store.ID) {
	return k.Holds(key, lineage)
}

func (k keepSet) History(lineage string) []store.Tip {
	return slices.Collect(maps.Values(k.Remembered(lineage).Refs))
}

func (k keepSet) IsPinned(key string) bool { return k.Options.IsPinned(key) }

// NewRegistry is Open.
func NewRegistry(o Options) *Registry {
	return Open(Config{
		StoresDir: o.StoresDir, OwnsCache: o.OwnsCache, SocketDir: o.SocketDir, ColdWait: o.ColdWait, Log: o.Log,
		KeepSet: keepSet{o}, OnFetch: o.Observe, OnChange: o.OnChange,
	})
}

// WardenOf is VerifierOf.
func (m *Mirror) WardenOf(remote *config.Remote) *Warden { return m.VerifierOf(remote) }

// Failure is Fault.
func (m *Mirror) Failure() error { return m.Fault() }

// Complete is Composer.Complete.
func (m *Mirror) Complete(entry *config.Remote, tip store.Tip, isAsked bool) (store.Tip, error) {
	return m.Composer.Complete(entry, tip, isAsked)
}

// FetchLFS is Composer.FetchLFS.
func (m *Mirror) FetchLFS(entry *config.Remote, commit store.ID) { m.Composer.FetchLFS(entry, commit) }

// LFSWarning is Composer.LFSWarning.
func (m *Mirror) LFSWarning(commits iter.Seq[store.ID]) string { return m.Composer.LFSWarning(commits) }
