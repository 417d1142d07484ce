package transport

import (
	"net/http"
	"net/url"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

// byServer decides on each request by its own server, so that no URL from a repository, an LFS
// server or a redirect gets a login, a header or a certificate that the config does not give it.
type byServer struct {
	*Router
	route   config.Source
	lines   *lineLimit
	servers map[string]*loginTransport
}

func (r *Router) newTransport(route config.Source, lines *lineLimit) *byServer {
	return &byServer{r, route, lines, map[string]*loginTransport{}}
}

func (t *byServer) RoundTrip(request *http.Request) (*http.Response, error) {
	server := request.URL.Scheme + "://" + request.URL.Host
	if t.servers[server] == nil {
		inner, err := t.connect(server, request)
		if err != nil {
			return nil, err
		}
		t.servers[server] = inner
	}
	return t.servers[server].RoundTrip(request)
}

func (t *byServer) connect(server string, request *http.Request) (*loginTransport, error) {
	source, access, stranger := t.route, t.AccessOf(server), request.URL
	// Or a server that no config names could have the master make any request, logged in, to one that is named.
	if start, err := url.Parse(t.route.URL); err == nil && t.AccessOf(t.route.URL) == config.Anonymous {
		access, stranger = config.Anonymous, start
	}
	source.URL, source.Address.Transport = repositoryOf(request.URL).String(), giturl.HTTP
	settings, err := t.git.settingsFor(source)
	if err != nil {
		return nil, err
	}
	if access == config.Anonymous {
		source = source.Anonymous()
		delete(settings, "http.extraheader")
	}
	inner, err := newLoginTransport(source, settings, t.secrets, t.lines)
	if err != nil {
		return nil, err
	}
	inner.prefersStored = access == config.Listed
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
