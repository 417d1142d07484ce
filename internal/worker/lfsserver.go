package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
	"gitsnap/internal/worker/lfs"
)

func (g *gatherer) connectLFS(route config.Source, isServer bool) (open fileSource, err error) {
	if route.Address.Transport == giturl.Local {
		return localFiles(route.Address.Path), nil
	}
	client := lfs.Client{Server: lfs.Link{Href: route.URL}, Transport: g.newTransport(route, &lineGuard{isLifted: true})}
	if !isServer {
		if client.Server, err = g.discover(route); err != nil {
			return nil, err
		}
	}
	g.keepSecret(client.Server)

	var offers map[lfs.Pointer]lfs.Offer
	ask := func() (err error) {
		var pointers []lfs.Pointer
		for _, part := range g.pending {
			pointers = append(pointers, part.File)
		}
		offers, err = patiently(g, func() (map[lfs.Pointer]lfs.Offer, error) { return client.Batch(pointers) })
		return noLFS(err)
	}
	return func(pointer lfs.Pointer) (io.ReadCloser, error) {
		if offers[pointer].HasExpired() {
			if err := ask(); err != nil {
				return nil, err
			}
		}
		offer, isOffered := offers[pointer]
		if !isOffered {
			return nil, errors.New("the server stopped answering")
		}
		g.keepSecret(offer.Link)
		content, err := patiently(g, func() (io.ReadCloser, error) { return client.Open(offer) })
		if errors.Is(err, errNotFound) {
			err = lfs.ErrNotThere
		}
		return content, err
	}, ask()
}

func noLFS(err error) error {
	if errors.Is(err, errNotFound) {
		return &Failure{Transient, "there is no LFS server for it (HTTP 404)",
			"Turn LFS on for the repository, check that the configured user may read it, or name the server in .lfsconfig."}
	}
	return err
}

// keepSecret keeps the tokens in a link out of messages.
func (g *gatherer) keepSecret(link lfs.Link) {
	const shortest = 8
	_, query, _ := strings.Cut(link.Href, "?")
	tokens := []string{query}
	for _, value := range link.Header {
		tokens = append(tokens, value[strings.LastIndex(value, " ")+1:])
	}
	g.secrets.add(slices.DeleteFunc(tokens, func(token string) bool { return len(token) < shortest })...)
}

// discover finds a repository's server as git-lfs does.
func (g *gatherer) discover(route config.Source) (server lfs.Link, err error) {
	address := route.Address
	switch address.Transport {
	case giturl.HTTP:
		return lfs.Link{Href: lfs.ServerOf(route.URL)}, nil
	case giturl.SSH:
		server, err = patiently(g, func() (lfs.Link, error) { return g.authenticate(route) })
	case giturl.Git, giturl.Local:
	}
	server.Href = cmp.Or(server.Href, lfs.ServerOf(address.OverHTTPS()))
	return server, err
}

var (
	// Some servers split the command themselves, and know no quotes.
	plainPath       = regexp.MustCompile(`^[\w@/.~+-]+$`)
	commandNotFound = regexp.MustCompile(`git-lfs-authenticate:.*not found`)
)

// authenticate returns an empty link if the server lacks the command.
func (g *gatherer) authenticate(route config.Source) (link lfs.Link, err error) {
	path := route.Address.Path
	if !plainPath.MatchString(path) {
		path = config.QuoteShell(path)
	}
	settings, err := g.git.settingsFor(route)
	if err != nil {
		return link, err
	}
	cmd, err := sshCommand(route, settings, "git-lfs-authenticate "+path+" download")
	if err != nil {
		return link, err
	}
	var stdout, stderr firstBytes
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 100*time.Millisecond
	if err := cmd.Start(); err != nil {
		return link, &Failure{Transient, fmt.Sprintf("cannot run ssh (%v)", err), "Check GIT_SSH in the master's environment."}
	}
	exit, hasFailed := errors.AsType[*exec.ExitError](cmd.Wait())
	switch {
	case hasFailed && (exit.ExitCode() == 127 || commandNotFound.MatchString(stderr.String())):
		return link, nil
	case hasFailed:
		return link, diagnoseSSH(cmp.Or(stderr.String(), fmt.Sprintf("git-lfs-authenticate ended with %v", exit)))
	case json.Unmarshal([]byte(stdout.String()), &link) != nil:
		return link, &Failure{Transient, "git-lfs-authenticate did not answer in JSON", "Check that no shell greeting is in the way."}
	}
	return link, nil
}
