package transport

import (
	"net/http"
	"net/url"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
)

// byServer decides on each request by its own server, so that no URL from a repository, an LFS
// server or a redirect gets a login, a header or a certificate that the config does not give it.
type byServer struct {
	*Router
	route   config.Source
	lines   *lineLimit
	servers map[string]*loginTransport
	// lfsOf is the URL of the repository whose LFS files it fetches, if it does.
	lfsOf string
}

func (r *Router) newTransport(route config.Source, lines *lineLimit) *byServer {
	return &byServer{Router: r, route: route, lines: lines, servers: map[string]*loginTransport{}}
}

func (t *byServer) RoundTrip(request *http.Request) (*http.Response, error) {
	server := serverOf(request.URL)
	if why, isPaused := t.paused.Load(server); isPaused {
		return nil, why.(error)
	}
	if t.servers[server] == nil {
		inner, err := t.connect(server, request)
		if err != nil {
			return nil, err
		}
		t.servers[server] = inner
	}
	response, err := t.servers[server].RoundTrip(request)
	if err != nil && fault.Of(err).Pause > 0 {
		t.paused.Store(server, err)
	}
	return response, err
}

func (t *byServer) connect(server string, request *http.Request) (*loginTransport, error) {
	source, access, stranger := t.route, t.AccessOf(server), request.URL
	// Or a server that no config names could have the master make any request, logged in, to one that is named.
	if start, err := url.Parse(t.route.URL); err == nil && t.AccessOf(t.route.URL) == config.Anonymous {
		access, stranger = config.Anonymous, start
	}
	source.URL, source.Address.Transport = repositoryOf(request.URL).String(), giturl.HTTP
	// git-lfs logs in to the repository's own server as git does, though it adds .git to the path.
	if repository, err := url.Parse(t.lfsOf); err == nil && serverOf(repository) == server {
		source.URL = t.lfsOf
	}
	settings, err := t.git.settingsFor(source)
	if err != nil {
		return nil, err
	}
	if access == config.Anonymous {
		source = source.Anonymous()
		// A pinned key guards credentials. What such a server sends is checked by its hash.
		for _, key := range []string{"http.extraheader", "http.cookiefile", "http.pinnedpubkey"} {
			delete(settings, key)
		}
	}
	source.PrefersStored = source.PrefersStored || access == config.Listed
	inner, err := newLoginTransport(source, settings, t.secrets, t.lines)
	if err != nil {
		return nil, err
	}
	inner.isForLFS = t.lfsOf != ""
	if access == config.Anonymous {
		inner.noLoginFix = "Credentials go only to hosts that the config names, so add " + stranger.Host + " to credential_hosts"
		if stranger.Scheme == "http" {
			inner.noLoginFix += ", and use https or set insecure_auth: true"
		}
		inner.noLoginFix += "."
	}
	return inner, nil
}

func (t *byServer) closeAll() {
	for _, inner := range t.servers {
		inner.network.closeAll()
	}
}
