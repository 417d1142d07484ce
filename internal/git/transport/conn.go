// Package transport talks to git servers over http, ssh, git's own protocol or a local path, with the
// logins that the config gives each. It runs only in workers, and writes nothing to the cache.
package transport

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
	"gitsnap/internal/store"
)

const (
	head       = "HEAD"
	uploadPack = "git-upload-pack"
)

// session carries bytes to an upload-pack and back. It is never cancelled: the daemon kills the process instead.
type session interface {
	// open returns the server's greeting. wish is the value of git's GIT_PROTOCOL, or empty.
	open(wish string) (io.Reader, error)
	// ask is for when the last answer has been read.
	ask(request string) (io.Reader, error)
	// explain may know better why an answer was not as expected.
	explain(err error) error
	// hangUp reports whether nothing is left of the talk.
	hangUp() bool
}

// protocol is the version that a server has chosen.
type protocol interface {
	// list returns at least the refs that start with one of the prefixes, or all for none.
	list(prefixes []string) (Listing, error)
	takesAnyCommit() bool
	pack(Want) (io.Reader, error)
}

// asker sends a request, and returns an answer that is bounded and not empty.
type asker func(request string) (io.Reader, error)

var errEmptyAnswer = fault.New(fault.Transient, "the server's answer was empty", FixNetwork)

// Client is a worker's way to servers. It knows every secret that it has used.
type Client struct {
	gitConfig listedGitConfig
	secrets   secretSet
}

// NewClient returns one that knows no secret yet.
func NewClient() *Client { return &Client{} }

// Scrub makes an error safe to show.
func (c *Client) Scrub(err error) *fault.Error { return c.secrets.scrub(fault.Of(err)) }

// ForgetSecrets is for when all connections have ended.
func (c *Client) ForgetSecrets() { c.secrets = secretSet{} }

// Connect opens a talk with a remote that the config names.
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

// Conn is a talk with an upload-pack, which can be asked for its refs and then for one pack.
// go-git's Fetch is not used, since it writes refs in place and moves them to commits that never arrived.
type Conn struct {
	// Limits are those of the source.
	Limits   config.Limits
	session  session
	protocol protocol
	lines    lineLimit
}

func connect(source config.Source, settings gitConfig, overHTTP func(*lineLimit) (session, error)) (*Conn, error) {
	c := &Conn{Limits: source.Limits, lines: lineLimit{limit: source.Limits.Refs}}
	var err error
	switch source.Address.Transport {
	case giturl.HTTP:
		c.session, err = overHTTP(&c.lines)
	case giturl.SSH:
		c.session, err = connectSSH(source, settings)
	case giturl.Local:
		c.session, err = connectLocal(source.Address.Path)
	case giturl.Git:
		c.session = &socketSession{address: source.Address}
	default:
		err = fmt.Errorf("unknown transport %q", source.Address.Transport)
	}
	if err != nil {
		return nil, Explain(err)
	}
	wish := "version=2"
	if version := settings["protocol.version"]; version == "0" || version == "1" {
		wish = ""
	}
	err = c.explain(c.greet(wish))
	if errors.Is(err, errOtherOwner) {
		c.HangUp()
		if c.session, err = connectInProcess(source.Address.Path); err == nil {
			err = c.explain(c.greet(wish))
		}
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// greet learns from the server's first line which version it speaks.
func (c *Conn) greet(wish string) error {
	greeting, err := c.bounded(c.session.open(wish))
	if err != nil {
		return err
	}
	first, err := readPacket(greeting)
	if err == nil && strings.HasPrefix(textOf(first), "# service=") { // a section that http puts in front
		if err = readLines(greeting, func(string) error { return nil }); err == nil {
			first, err = readPacket(greeting)
		}
	}
	ask := func(request string) (io.Reader, error) {
		c.lines = lineLimit{limit: c.Limits.Refs}
		return c.bounded(c.session.ask(request))
	}
	switch {
	case err != nil:
	case textOf(first) == "version 2":
		c.protocol, err = newVersion2(greeting, ask)
	case textOf(first) == "version 1":
		c.protocol, err = newVersion0(greeting, ask)
	default:
		c.protocol, err = newVersion0(io.MultiReader(strings.NewReader(first), greeting), ask)
	}
	return err
}

func (c *Conn) bounded(answer io.Reader, err error) (io.Reader, error) {
	if err != nil {
		return nil, err
	}
	first := make([]byte, 1)
	if err := readFull(answer, first); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errEmptyAnswer
	} else if err != nil {
		return nil, err
	}
	answer = io.MultiReader(strings.NewReader(string(first)), answer)
	if _, isBounded := c.session.(*httpSession); !isBounded { // its transport bounds whatever it reads
		answer = c.lines.wrap(answer)
	}
	return answer, nil
}

func (c *Conn) explain(err error) error {
	said, isSaid := errors.AsType[*pktline.ErrorLine](err)
	switch {
	case err == nil:
		return nil
	case c.lines.isExceeded():
		return c.lines.tooMany()
	case isSaid:
		return fault.New(fault.Transient, said.Text+" (the server's words)", fixURL)
	case errors.Is(err, errSHA256):
		return err
	}
	return Explain(c.session.explain(err))
}

// Listing is what a remote offers.
type Listing struct {
	Refs map[string]store.ID
	// Head is the ref of the default branch, or empty. It need not exist.
	Head string
	// IsEmpty says that the repository has no ref at all, as before its first push.
	IsEmpty bool
}

// Refs returns those that start with one of the prefixes, and any others that the server lists unasked.
func (c *Conn) Refs(prefixes ...string) (Listing, error) {
	listing, err := c.protocol.list(prefixes)
	if err != nil {
		return Listing{}, c.explain(err)
	}
	count := int64(len(listing.Refs))
	if _, hasHead := listing.Refs[head]; hasHead {
		count--
	}
	if count > c.Limits.Refs {
		return Listing{}, c.lines.tooMany()
	}
	return listing, nil
}

// List returns the refs that the refspecs take, by the names that they give them.
func (c *Conn) List(refspecs []config.Refspec) (Listing, error) {
	prefixes := []string{head}
	for _, refspec := range refspecs {
		prefixes = append(prefixes, refspec.Prefixes()...)
	}
	listing, err := c.Refs(prefixes...)
	if err == nil && len(listing.Refs) == 0 {
		listing, err = c.Refs() // to tell a new repository from refspecs that match nothing
		listing.IsEmpty = len(listing.Refs) == 0
	}
	if err != nil {
		return Listing{}, err
	}
	for _, refspec := range refspecs {
		if id, err := store.ParseID(refspec.Short); err == nil {
			listing.Refs[refspec.Short] = id
		}
	}
	listing.Refs = config.MapRefs(refspecs, listing.Refs)
	return listing, nil
}

// TakesAnyCommit reports whether one may ask for a commit that is no ref's tip.
func (c *Conn) TakesAnyCommit() bool { return c.protocol.takesAnyCommit() }

// Want asks for the objects behind IDs, less those behind Haves.
type Want struct {
	IDs, Haves []store.ID
	// Depth, unless it is 0, limits the history behind each id.
	Depth int
}

// shallows calls every have shallow, which is true enough and spares the store a list of its edges.
func (w Want) shallows() []store.ID { return w.Haves }

// Pack returns the stream of a pack.
func (c *Conn) Pack(want Want) (io.Reader, error) {
	stream, err := c.protocol.pack(want)
	explained := c.explain(err)
	c.lines.isLifted = true
	if errors.Is(err, errEmptyAnswer) { // some servers give up on haves without a word
		found := *fault.Of(explained)
		found.Reason = fault.Incomplete
		return nil, &found
	}
	return stream, explained
}

// HangUp reports whether nothing is left of the talk.
func (c *Conn) HangUp() bool { return c.session.hangUp() }
