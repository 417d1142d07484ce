package transport

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"gitsnap/internal/fault"
)

const maxRedirects = 10

// httpSession speaks gitprotocol-http(5), with a request for each question.
type httpSession struct {
	client *http.Client
	// url is the repository's, after any redirect of the first request.
	url, wish string
	last      io.ReadCloser
	closeAll  func()
}

// newHTTPSession needs a transport that bounds what it reads, and turns a status of 400 or more into an error.
func newHTTPSession(rawURL string, through http.RoundTripper, closeAll func()) (session, error) {
	_, err := url.Parse(rawURL)
	return &httpSession{client: &http.Client{Transport: through, CheckRedirect: checkRedirect}, url: rawURL, closeAll: closeAll}, err
}

func checkRedirect(next *http.Request, before []*http.Request) error {
	switch {
	case before[0].Method != http.MethodGet:
		return badRedirect(next.URL, " in the middle of a fetch")
	case before[len(before)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return badRedirect(next.URL, ", from https to plain http")
	case len(before) > maxRedirects:
		return badRedirect(next.URL, fmt.Sprintf(", and more than %d times in all", maxRedirects))
	}
	return nil
}

// badRedirect leaves out a login and a query, which may hold a token.
func badRedirect(target *url.URL, problem string) error {
	return fault.New(fault.Transient, "the server redirected to "+target.Scheme+"://"+target.Host+target.EscapedPath()+problem,
		"Check that the URL is the one for git clone, and that no login page is in the way.")
}

func (s *httpSession) open(wish string) (io.Reader, error) {
	s.wish = wish
	response, err := s.send(http.MethodGet, listingPath+"?service="+uploadPack, "")
	if err != nil {
		return nil, err
	}
	reached := *response.Request.URL
	reached.RawQuery, reached.Fragment, reached.ForceQuery = "", "", false
	var isListing bool
	if s.url, isListing = strings.CutSuffix(reached.String(), listingPath); !isListing {
		return nil, badRedirect(&reached, ", which is no repository")
	}
	return response.Body, nil
}

func (s *httpSession) ask(request string) (io.Reader, error) {
	// An answer that is read to its end leaves its connection to the next request.
	_, _ = io.CopyN(io.Discard, s.last, 100)
	_ = s.last.Close()
	response, err := s.send(http.MethodPost, "/"+uploadPack, request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (s *httpSession) send(method, path, body string) (*http.Response, error) {
	request, err := http.NewRequest(method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "*/*")
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/x-"+uploadPack+"-request")
		request.Header.Set("Accept", "application/x-"+uploadPack+"-result")
		// It only reads, so net/http may send it again if the server has just closed the connection. No header is sent for nil.
		request.Header["Idempotency-Key"] = nil
	}
	if s.wish != "" {
		request.Header.Set("Git-Protocol", s.wish)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	s.last = response.Body
	if response.StatusCode >= http.StatusMultipleChoices { // a redirect that names no target
		return nil, fault.New(fault.Transient, fmt.Sprintf("the server answered HTTP %d", response.StatusCode), FixNetwork)
	}
	return response, nil
}

func (*httpSession) explain(err error) error { return err }

func (s *httpSession) hangUp() bool {
	s.closeAll()
	return true
}
