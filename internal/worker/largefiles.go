package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"gitsnap/internal/config"
	"gitsnap/internal/worker/lfs"
	"gitsnap/internal/worker/pack"
)

const fixLFSPush = "Upload it with git lfs push --all origin."

// fileSource opens the content of LFS files.
type fileSource func(lfs.Pointer) (io.ReadCloser, error)

func (g *gatherer) files(origin Origin) error {
	url := cmp.Or(origin.Server, origin.URL)
	routes, err := g.fileRoutes(origin)
	if err != nil {
		g.failAll(err)
		return nil
	}
	path := filepath.Join(g.Staging, "files")
	writer, err := pack.Create(g.Packs.Dir, path)
	if err != nil {
		return err
	}
	defer writer.Close()
	err = g.byRoutes(url, routes, func(route config.Source, faults map[Part]error) error {
		open, err := g.connectLFS(route, origin.Server != "")
		if err != nil {
			return err
		}
		for _, part := range g.pending {
			err := g.download(writer, open, part)
			if faults[part] = err; err != nil && (isSystemError(err) || AsFailure(explain(err)).IsOfHost()) {
				return err
			}
		}
		return nil
	})
	if err != nil || len(g.result.Files) == 0 {
		return err
	}
	g.result.Staged = []string{path}
	return writer.Finish()
}

func (g *gatherer) fileRoutes(origin Origin) ([]config.Source, error) {
	named, _ := g.router.Reached.At(origin.Server)
	switch {
	case named.Address.Transport == config.HTTP:
		// That is the URL of an API, which has no twin in another transport.
		if rewritten, err := g.router.Reached.At(g.git.rewrite(origin.Server)); err == nil && rewritten.Address.Transport == config.HTTP {
			named = rewritten
		}
		return []config.Source{named}, nil
	case origin.Server == "" && origin.URL == g.Source.URL:
		return []config.Source{g.router.Reached}, nil
	}
	return g.router.Routes(cmp.Or(origin.Server, origin.URL))
}

func (g *gatherer) download(writer *pack.Writer, open fileSource, part Part) error {
	blob, err := writer.AddNew(plumbing.BlobObject, part.File.Size, func(w io.Writer) error {
		if part.File.Size == 0 { // git-lfs uploads nothing for it
			return part.File.Copy(w, http.NoBody)
		}
		content, err := open(part.File)
		if err != nil {
			return err
		}
		defer content.Close()
		return g.copyPatiently(w, content, part.File)
	})
	switch {
	case errors.Is(err, lfs.ErrNotThere):
		return &Failure{Transient, err.Error(), fixLFSPush}
	case errors.Is(err, lfs.ErrWrongContent):
		// Another try would be another whole download.
		return &Failure{TooLarge, err.Error(), "Check the LFS server's storage, and any proxy on the way."}
	case err == nil:
		g.result.Files[part.File.String()] = blob
		g.arrived(part)
	}
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (g *gatherer) copyPatiently(w io.Writer, content io.ReadCloser, pointer lfs.Pointer) error {
	var hasStalled atomic.Bool
	stall := time.AfterFunc(g.Patience, func() {
		hasStalled.Store(true)
		_ = content.Close()
	})
	defer stall.Stop()
	err := pointer.Copy(w, readerFunc(func(p []byte) (int, error) {
		stall.Reset(g.Patience)
		return content.Read(p)
	}))
	if err != nil && hasStalled.Load() {
		return g.silence()
	}
	return err
}

// connectLFS finds the server as git-lfs does. isServer says that an http route is the server's own URL.
func (g *gatherer) connectLFS(route config.Source, isServer bool) (open fileSource, err error) {
	client := lfs.Client{Transport: g.newTransport(route, &lineGuard{isLifted: true})}
	address := route.Address
	guessed := url.URL{Scheme: "https", Host: address.Hostname(), Path: "/" + strings.TrimPrefix(address.Path, "/")}
	if strings.Contains(guessed.Host, ":") {
		guessed.Host = "[" + guessed.Host + "]"
	}
	switch address.Transport {
	case config.Local:
		return localFiles(address.Path), nil
	case config.HTTP:
		if client.Server.Href = route.URL; !isServer {
			client.Server.Href = lfs.ServerOf(route.URL)
		}
	case config.SSH:
		if client.Server, err = patiently(g, func() (lfs.Link, error) { return g.authenticate(route) }); err != nil {
			return nil, err
		}
	case config.Git:
	}
	client.Server.Href = cmp.Or(client.Server.Href, lfs.ServerOf(guessed.String()))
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

var (
	// Some servers split the command themselves, and know no quotes.
	plainPath       = regexp.MustCompile(`^[\w@/.~+-]+$`)
	commandNotFound = regexp.MustCompile(`git-lfs-authenticate:.*not found`)
)

// authenticate returns an empty link if the server lacks the command.
func (g *gatherer) authenticate(route config.Source) (link lfs.Link, err error) {
	path := route.Address.Path
	if !plainPath.MatchString(path) {
		path = quoteShell(path)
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
	exit, hasFailed := errors.AsType[*exec.ExitError](cmd.Run())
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

// localFiles reads where git lfs push puts the files of a repository on the same machine.
func localFiles(repository string) fileSource {
	return func(pointer lfs.Pointer) (io.ReadCloser, error) {
		for _, gitDir := range []string{filepath.Join(repository, ".git"), repository, repository + ".git"} {
			path := filepath.Join(gitDir, "lfs", "objects", pointer.OID[:2], pointer.OID[2:4], pointer.OID)
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
				continue
			}
			file, err := os.Open(path)
			if err != nil {
				return nil, &Failure{Transient, err.Error(), fixPath}
			}
			return file, nil
		}
		return nil, lfs.ErrNotThere
	}
}
