package lfs

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/giturl"
)

func (f *fetch) connect(route config.Source, isServer bool) (open fileSource, err error) {
	if route.Address.Transport == giturl.Local {
		return localFiles(route.Address.Path), nil
	}
	client := Client{Server: Link{Href: route.URL}, Transport: f.HTTP(route, route.URL)}
	if !isServer {
		if client.Server, err = f.discover(route); err != nil {
			return nil, err
		}
	}
	f.hideTokens(client.Server)

	var offers map[Pointer]Offer
	ask := func() (err error) {
		pointers := f.Pending
		offers, err = transport.InTime(f.Router, func() (map[Pointer]Offer, error) { return client.Batch(pointers) })
		return noLFS(err)
	}
	return func(pointer Pointer) (io.ReadCloser, error) {
		if offers[pointer].HasExpired() {
			if err := ask(); err != nil {
				return nil, err
			}
		}
		offer, isOffered := offers[pointer]
		if !isOffered {
			return nil, errors.New("the server stopped answering")
		}
		f.hideTokens(offer.Link)
		content, err := transport.InTime(f.Router, func() (io.ReadCloser, error) { return client.Open(offer) })
		if errors.Is(err, transport.ErrNotFound) {
			err = ErrNotThere
		}
		return content, err
	}, ask()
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
	const shortest = 8
	_, query, _ := strings.Cut(link.Href, "?")
	tokens := []string{query}
	for _, value := range link.Header {
		tokens = append(tokens, value[strings.LastIndex(value, " ")+1:])
	}
	f.KeepSecret(slices.DeleteFunc(tokens, func(token string) bool { return len(token) < shortest })...)
}

// discover finds a repository's server as git-lfs does.
func (f *fetch) discover(route config.Source) (server Link, err error) {
	address := route.Address
	switch address.Transport {
	case giturl.HTTP:
		return Link{Href: ServerOf(route.URL)}, nil
	case giturl.SSH:
		server, err = transport.InTime(f.Router, func() (link Link, err error) {
			err = f.AuthenticateLFS(route, &link)
			return link, err
		})
	case giturl.Git, giturl.Local:
	}
	server.Href = cmp.Or(server.Href, ServerOf(address.OverHTTPS()))
	return server, err
}
