// Package transport talks to git servers over http, ssh, git's own protocol or a local path, with the
// logins that the config gives each. It runs only in workers, and writes nothing to the cache.
package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	gogit "github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
	"gitsnap/internal/store"
)

// session is the part of go-git's UploadPackSession that a fetch needs. It is
// never cancelled: the daemon kills the process instead.
type session interface {
	AdvertisedReferences() (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
}

// Client is a worker's way to servers. It knows every secret that it has used.
type Client struct {
	gitConfig listedGitConfig
	secrets   secretSet
}

// NewClient is called once in a process, since it configures go-git.
func NewClient() *Client {
	// Azure DevOps demands multi_ack. go-git reads its answers as long as all haves are sent at once.
	gogit.UnsupportedCapabilities = []capability.Capability{capability.ThinPack}
	return &Client{}
}

// Scrub makes an error safe to show.
func (c *Client) Scrub(err error) *fault.Error { return c.secrets.scrub(fault.Of(err)) }

// ForgetSecrets is for when all connections have ended.
func (c *Client) ForgetSecrets() { c.secrets = secretSet{} }

// Connect reads the refs of a remote that the config names.
func (c *Client) Connect(source config.Source) (*Conn, error) {
	c.secrets.addAll(source.Secrets)
	source, settings, err := applyGitConfig(source, &c.gitConfig)
	c.secrets.addAll(source.Secrets)
	if err != nil {
		return nil, err
	}
	return connect(source, settings, func(lines *lineLimit) (session, error) {
		through, err := newLoginTransport(source, settings, &c.secrets, lines)
		if err != nil {
			return nil, err
		}
		return newHTTPSession(source.URL, through, through.network.closeAll)
	})
}

// Conn is a talk with an upload-pack that has listed its refs, and can be asked for one pack.
// go-git's Fetch is not used, since it writes refs in place and moves them to commits that never arrived.
type Conn struct {
	// Limits are those of the source.
	Limits     config.Limits
	session    session
	isSSH      bool
	advertised *packp.AdvRefs
	lines      lineLimit
}

func connect(source config.Source, settings gitConfig, overHTTP func(*lineLimit) (session, error)) (*Conn, error) {
	c := &Conn{Limits: source.Limits, isSSH: source.Address.Transport == giturl.SSH, lines: lineLimit{limit: source.Limits.Refs}}
	var err error
	switch source.Address.Transport {
	case giturl.HTTP:
		c.session, err = overHTTP(&c.lines)
	case giturl.SSH:
		c.session, err = connectSSH(source, settings)
	case giturl.Local:
		c.session, err = connectLocal(source.Address.Path)
	case giturl.Git:
		c.session, err = connectGit(source.Address)
	default:
		err = fmt.Errorf("unknown transport %q", source.Address.Transport)
	}
	if err == nil {
		err = c.readRefs()
	}
	if err != nil {
		return nil, Explain(err)
	}
	return c, nil
}

func (c *Conn) readRefs() (err error) {
	if pipe, isPipe := c.session.(*pipeSession); isPipe {
		pipe.stdout = c.lines.wrap(pipe.stdout)
	}
	c.advertised, err = c.session.AdvertisedReferences()
	switch {
	case c.lines.isExceeded() || err == nil && int64(len(c.advertised.References)) > c.Limits.Refs:
		return c.lines.tooMany()
	case errors.Is(err, gogit.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs):
		c.advertised = packp.NewAdvRefs()
	case err != nil:
		return err
	}
	gogit.FilterUnsupportedCapabilities(c.advertised.Capabilities)
	return nil
}

// Refs yields all that the server lists.
func (c *Conn) Refs(yield func(name string, id store.ID) bool) {
	for name, hash := range c.advertised.References {
		if !yield(name, store.ID(hash)) {
			return
		}
	}
}

// Listing is what a remote offers.
type Listing struct {
	// Refs has only those that a refspec maps.
	Refs map[string]store.ID
	// Head is the ref of the default branch, or empty.
	Head string
}

// List returns the refs that the refspecs map.
func (c *Conn) List(refspecs []config.Refspec) Listing {
	listing := Listing{Refs: map[string]store.ID{}}
	for name, id := range c.Refs {
		for _, refspec := range refspecs {
			if _, matches := refspec.Map(name); matches {
				listing.Refs[name] = id
			}
		}
	}
	for _, symref := range c.advertised.Capabilities.Get(capability.SymRef) {
		if target, isHead := strings.CutPrefix(symref, "HEAD:"); isHead {
			listing.Head = target
		}
	}
	return listing
}

// TakesAnyCommit reports whether one may ask for a commit that is no ref's tip.
func (c *Conn) TakesAnyCommit() bool {
	return c.advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant)
}

// Want asks for the objects behind IDs, less those behind Haves.
type Want struct {
	IDs, Haves []store.ID
	// Depth, unless it is 0, limits the history behind each id.
	Depth int
}

// Pack returns the stream of a pack.
func (c *Conn) Pack(want Want) (io.Reader, error) {
	c.lines = lineLimit{limit: c.Limits.Refs}
	stream, err := c.uploadPack(want)
	c.lines.isLifted = true
	return stream, Explain(err)
}

func (c *Conn) uploadPack(want Want) (io.Reader, error) {
	upload := packp.NewUploadPackRequestFromCapabilities(c.advertised.Capabilities)
	if c.advertised.Capabilities.Supports(capability.NoProgress) {
		if err := upload.Capabilities.Set(capability.NoProgress); err != nil {
			return nil, err
		}
	}
	for _, id := range want.IDs {
		upload.Wants = append(upload.Wants, plumbing.Hash(id))
	}
	for _, id := range want.Haves {
		upload.Haves = append(upload.Haves, plumbing.Hash(id))
	}
	if want.Depth > 0 && c.advertised.Capabilities.Supports(capability.Shallow) {
		// Calling every have shallow is true enough, and spares the store a list of its edges.
		upload.Depth, upload.Shallows = packp.DepthCommits(want.Depth), slices.Clone(upload.Haves)
		if err := upload.Capabilities.Set(capability.Shallow); err != nil {
			return nil, err
		}
	}
	response, err := c.session.UploadPack(context.Background(), upload)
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

// HangUp reports whether nothing is left of the talk. ssh leaves copies of keys, and maybe children.
func (c *Conn) HangUp() bool {
	switch s := c.session.(type) {
	case *pipeSession:
		return s.hangUp() && !c.isSSH
	case httpSession:
		s.hangUp()
		return true
	}
	return false
}
