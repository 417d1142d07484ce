package lfs

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/giturl"
)

// session downloads the pending files from one server, and renews the links that expire on the way.
type session struct {
	*fetch
	route  config.Source
	client Client
	offers map[Pointer]Offer
	// These say that the server's link, or one of the offers, has worked since it was handed out.
	isServerUsed, isOfferUsed bool
}

// connect takes the route of a repository, or with isServer that of the LFS server itself.
func (f *fetch) connect(repository string, route config.Source, isServer bool) (open fileSource, err error) {
	switch {
	case route.Address.Transport == giturl.Local:
		return localFiles(route.Address.Path), nil
	case isServer:
	case route.Address.Transport == giturl.HTTP:
		repository = route.URL
	default:
		repository = route.Address.OverHTTPS()
	}
	s := &session{fetch: f, route: route, client: Client{Server: Link{Href: route.URL}, Transport: f.HTTP(route, repository)}}
	if !isServer {
		if err := s.discover(); err != nil {
			return nil, err
		}
	}
	return s.open, s.ask()
}

func (s *session) ask() (err error) {
	if s.isServerUsed && s.client.Server.HasExpired() {
		if err := s.discover(); err != nil {
			return err
		}
	}
	client, pointers := s.client, s.Pending
	s.offers, err = transport.InTime(s.Router, func() (map[Pointer]Offer, error) { return client.Batch(pointers) })
	if s.isServerUsed && errors.Is(err, transport.ErrTokenRefused) {
		if err := s.discover(); err != nil {
			return err
		}
		return s.ask()
	}
	s.isServerUsed, s.isOfferUsed = true, false
	return noLFS(err)
}

func (s *session) open(pointer Pointer) (io.ReadCloser, error) {
	if !s.offers[pointer].HasExpired() {
		content, err := s.download(pointer)
		// Not every server says how long its links last.
		if !s.isOfferUsed || !errors.Is(err, transport.ErrTokenRefused) && !fault.Is(err, fault.Rejected) {
			return content, err
		}
	}
	if err := s.ask(); err != nil {
		return nil, err
	}
	return s.download(pointer)
}

func (s *session) download(pointer Pointer) (io.ReadCloser, error) {
	offer, isOffered := s.offers[pointer]
	if !isOffered {
		return nil, errors.New("the server stopped answering")
	}
	s.hideTokens(offer.Link)
	client := s.client
	content, err := transport.InTime(s.Router, func() (io.ReadCloser, error) { return client.Open(offer) })
	s.isOfferUsed = s.isOfferUsed || err == nil
	if errors.Is(err, transport.ErrNotFound) {
		err = ErrNotThere
	}
	return content, err
}

func noLFS(err error) error {
	if errors.Is(err, transport.ErrNotFound) {
		return fault.New(fault.Transient, "there is no LFS server for it (HTTP 404)",
			"Turn LFS on for the repository, check that the configured user may read it, or name the server in .lfsconfig.")
	}
	return err
}

// hideTokens keeps the tokens in a link out of messages.
func (f *fetch) hideTokens(link Link) {
	_, query, _ := strings.Cut(link.Href, "?")
	f.KeepSecret(query)
	for _, value := range link.Header {
		f.KeepSecret(value[strings.LastIndex(value, " ")+1:])
	}
}

// discover finds the repository's server as git-lfs does.
func (s *session) discover() (err error) {
	var server Link
	switch route := s.route; route.Address.Transport {
	case giturl.HTTP:
		server.Href = ServerOf(route.URL)
	case giturl.SSH:
		server, err = transport.InTime(s.Router, func() (link Link, err error) {
			err = s.AuthenticateLFS(route, &link)
			return link, err
		})
	case giturl.Git, giturl.Local:
	}
	server.Href, server.received = cmp.Or(server.Href, ServerOf(s.route.Address.OverHTTPS())), time.Now()
	s.hideTokens(server)
	s.client.Server, s.isServerUsed = server, false
	return err
}
