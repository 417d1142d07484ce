package transport

import (
	"net/http"
	"net/url"

	gogit "github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

func newHTTPSession(rawURL string, through http.RoundTripper, hangUp func()) (session, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, err
	}
	endpoint, err := gogit.NewEndpoint(rawURL)
	if err != nil {
		return nil, err
	}
	// go-git decodes the path and would then send it as it is.
	endpoint.Path = parsed.EscapedPath()
	inner, err := githttp.NewClient(&http.Client{Transport: through}).NewUploadPackSession(endpoint, nil)
	return httpSession{inner, hangUp}, err
}

type httpSession struct {
	session
	hangUp func()
}
