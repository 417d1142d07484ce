package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker/pack"
)

// session is the part of go-git's UploadPackSession that a fetch needs. It is
// never cancelled: the daemon kills the process instead.
type session interface {
	AdvertisedReferences() (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
}

// fetcher speaks upload-pack itself, since go-git's Fetch writes refs in
// place and moves them to commits that never arrived.
type fetcher struct {
	gitConfig    listedGitConfig
	secrets      secretSet
	session      session
	transport    giturl.Transport
	capabilities *capability.List
	limits       config.Limits
	lines        lineGuard
	isBrokenOff  bool
}

// hangUp reports whether nothing is left of the session. ssh leaves copies of keys, and maybe children.
func (f *fetcher) hangUp() bool {
	if f.isBrokenOff {
		return false
	}
	switch s := f.session.(type) {
	case nil:
		return true
	case *pipeSession:
		return s.hangUp() && f.transport != giturl.SSH
	case httpSession:
		s.hangUp()
		return true
	}
	return false
}

func (f *fetcher) connect(source config.Source) (session, error) {
	f.secrets.addAll(source.Secrets)
	source, settings, err := applyGitConfig(source, &f.gitConfig)
	if f.secrets.addAll(source.Secrets); err != nil {
		return nil, err
	}
	return f.open(source, settings)
}

func (f *fetcher) open(source config.Source, settings gitConfig) (session, error) {
	switch f.transport = source.Address.Transport; f.transport {
	case giturl.HTTP:
		return connectHTTP(source, settings, &f.secrets, &f.lines)
	case giturl.SSH:
		return connectSSH(source, settings)
	case giturl.Local:
		return connectLocal(source.Address.Path)
	case giturl.Git:
		return connectGit(source.Address)
	}
	return nil, fmt.Errorf("unknown transport %q", source.Address.Transport)
}

// advertise reads the refs of a session that has just been opened.
func (f *fetcher) advertise(limits config.Limits) (*packp.AdvRefs, error) {
	f.limits, f.lines = limits, lineGuard{limit: limits.Refs}
	if pipe, isPipe := f.session.(*pipeSession); isPipe {
		pipe.stdout = f.lines.wrap(pipe.stdout)
	}
	advertised, err := f.session.AdvertisedReferences()
	if f.lines.isExceeded() || err == nil && int64(len(advertised.References)) > f.limits.Refs {
		return nil, f.lines.failure()
	}
	if errors.Is(err, transport.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs) {
		return packp.NewAdvRefs(), nil
	}
	if err != nil {
		return nil, explain(err)
	}
	transport.FilterUnsupportedCapabilities(advertised.Capabilities)
	f.capabilities = advertised.Capabilities
	return advertised, nil
}

func (f *fetcher) list(source config.Source) (Advertisement, error) {
	var err error
	if f.session, err = f.connect(source); err != nil {
		return Advertisement{}, explain(err)
	}
	advertised, err := f.advertise(source.Limits)
	if err != nil {
		return Advertisement{}, err
	}
	advertisement := Advertisement{Refs: map[string]store.ID{}}
	for name, hash := range advertised.References {
		for _, refspec := range source.Refspecs {
			if _, matches := refspec.Map(name); matches {
				advertisement.Refs[name] = store.ID(hash)
			}
		}
	}
	for _, symref := range advertised.Capabilities.Get(capability.SymRef) {
		if target, isHead := strings.CutPrefix(symref, "HEAD:"); isHead {
			advertisement.Head = target
		}
	}
	return advertisement, nil
}

// receive returns the staged pack, or "" if it is empty. Its error is a *snapshot.Flaw if it broke off at a limit.
func (f *fetcher) receive(request PackRequest) (staged string, err error) {
	f.lines = lineGuard{limit: f.limits.Refs}
	stream, err := f.requestPack(request)
	if err != nil {
		return "", explain(err)
	}
	f.lines.isLifted = true

	path := filepath.Join(request.Staging, "fetched")
	guard := &packGuard{stream: stream, limits: f.limits}
	switch count, err := pack.Receive(request.Packs.Dir, path, guard, guard); {
	case isFlaw(err):
		f.isBrokenOff = true
		return "", err
	case guard.streamErr != nil:
		return "", &Failure{Transient, fmt.Sprintf("cannot receive pack (%v)", guard.streamErr), fixNetwork}
	case isSystemError(err):
		return "", err
	case err != nil:
		return "", &Failure{Incomplete, fmt.Sprintf("the remote sent a broken or incomplete pack: %v", err), fixNetwork}
	case count == 0:
		return "", nil
	}
	return path, nil
}

func (f *fetcher) pack(request PackRequest, cache *packCache) (result PackResult, err error) {
	result.Staged, err = f.receive(request)
	if flaw, isFlaw := errors.AsType[*snapshot.Flaw](err); isFlaw {
		return PackResult{Refusal: flaw}, nil
	} else if err != nil {
		return PackResult{}, err
	}
	staged := request.Earlier
	if result.Staged != "" {
		staged = append(staged, result.Staged)
	}

	objects, err := cache.open(request.Packs, staged...)
	if err = cmp.Or(err, objects.damage); err != nil {
		return PackResult{}, err
	}
	inspector := newInspector(objects, f.limits, request.Complete)
	for _, id := range request.Wants {
		tip, err := inspector.tip(id)
		if errors.Is(err, errMissing) {
			return PackResult{}, &Failure{
				Reason: Incomplete,
				Cause:  fmt.Sprintf("the remote sent %s incomplete (%v)", id.Short(), err),
				Fix:    "Run git fsck on the remote.",
			}
		}
		if err != nil {
			return PackResult{}, err
		}
		result.Tips = append(result.Tips, tip)
		if inspector.survey.HasLFS(tip.Tree) {
			result.WithLFS = append(result.WithLFS, tip.Commit)
		}
	}
	result.Complete = inspector.survey.WorthKeeping()
	return result, nil
}

func (f *fetcher) requestPack(request PackRequest) (io.Reader, error) {
	upload := packp.NewUploadPackRequestFromCapabilities(f.capabilities)
	if f.capabilities.Supports(capability.NoProgress) {
		if err := upload.Capabilities.Set(capability.NoProgress); err != nil {
			return nil, err
		}
	}
	for _, id := range request.Wants {
		upload.Wants = append(upload.Wants, plumbing.Hash(id))
	}
	for _, id := range request.Haves {
		upload.Haves = append(upload.Haves, plumbing.Hash(id))
	}
	if request.Depth > 0 && f.capabilities.Supports(capability.Shallow) {
		// Calling every have shallow is true enough, and spares the store a list of its edges.
		upload.Depth, upload.Shallows = packp.DepthCommits(request.Depth), slices.Clone(upload.Haves)
		if err := upload.Capabilities.Set(capability.Shallow); err != nil {
			return nil, err
		}
	}
	response, err := f.session.UploadPack(context.Background(), upload)
	switch {
	case err != nil:
		return nil, err
	case upload.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response), nil
	case upload.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response), nil
	}
	return response, nil
}
