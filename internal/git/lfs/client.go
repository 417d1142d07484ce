package lfs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"gitsnap/internal/git/transport"
)

const (
	// MaxBatch is the most objects that forges take in one request.
	MaxBatch = 100

	maxAnswerSize = 8 << 20
	maxRedirects  = 10
)

// The errors that are about one object.
var (
	ErrNotThere     = errors.New("the server does not have it")
	ErrWrongContent = errors.New("the content that arrived does not match its pointer")
)

// Link is a URL and the headers that open it. git-lfs-authenticate prints one for the server, and the server gives one for each object.
type Link struct {
	Href      string            `json:"href"`
	Header    map[string]string `json:"header"`
	ExpiresIn int64             `json:"expires_in"`
	ExpiresAt string            `json:"expires_at"`
	received  time.Time
}

// Offer is the server's answer for one object.
type Offer struct {
	Link
	Err error
}

// HasExpired reports whether the link must be asked for again.
func (l Link) HasExpired() bool {
	if l.ExpiresIn != 0 {
		return time.Since(l.received) > time.Duration(min(l.ExpiresIn, math.MaxInt32)-1)*time.Second
	}
	at, err := time.Parse(time.RFC3339, l.ExpiresAt)
	return err == nil && at.Year() > 1 && time.Until(at) < time.Second
}

// Client downloads from one server.
type Client struct {
	Server Link
	// Transport must turn a status of 400 or more into an error.
	Transport http.RoundTripper
}

// ServerOf returns the usual place of the LFS server of a repository with an http URL.
func ServerOf(repository string) string {
	return strings.TrimSuffix(strings.TrimRight(repository, "/"), ".git") + ".git" + transport.LFSServerPath
}

// Batch asks where objects can be downloaded, and has an offer for each.
func (c Client) Batch(pointers []Pointer) (map[Pointer]Offer, error) {
	body, _ := json.Marshal(map[string]any{"operation": "download", "transfers": []string{"basic"}, "objects": pointers}) // it cannot fail
	link := c.Server
	link.Href = strings.TrimRight(link.Href, "/") + transport.LFSBatchPath
	response, err := c.send(http.MethodPost, link, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	if err != nil {
		return nil, err
	}
	return parseBatch(content, pointers)
}

func parseBatch(content []byte, pointers []Pointer) (map[Pointer]Offer, error) {
	var answer struct {
		Transfer string
		Objects  []struct {
			OID     string
			Actions struct{ Download Link }
			Error   struct {
				Code    int
				Message string
			}
		}
	}
	if json.Unmarshal(content, &answer) != nil || answer.Objects == nil {
		return nil, errors.New("the server's answer is not that of the LFS batch API")
	}
	if answer.Transfer != "" && answer.Transfer != "basic" {
		return nil, fmt.Errorf("the server wants the transfer %.40q, and gitsnap has only basic", answer.Transfer)
	}
	byOID := map[string]Offer{}
	for _, object := range answer.Objects {
		offer := Offer{Link: object.Actions.Download}
		offer.received = time.Now()
		switch code := object.Error.Code; {
		case code == http.StatusNotFound, code == http.StatusGone, code == 0 && offer.Href == "":
			offer.Err = ErrNotThere
		case code != 0:
			offer.Err = fmt.Errorf("the server refuses it (%d %.200q)", code, object.Error.Message)
		}
		byOID[object.OID] = offer
	}
	offers := map[Pointer]Offer{}
	for _, pointer := range pointers {
		offer, isAnswered := byOID[pointer.OID]
		if !isAnswered {
			offer.Err = ErrNotThere
		}
		offers[pointer] = offer
	}
	return offers, nil
}

// Open starts a download. Read it with Copy.
func (c Client) Open(offer Offer) (io.ReadCloser, error) {
	if offer.Err != nil {
		return nil, offer.Err
	}
	if isHTTPS(c.Server.Href) && !isHTTPS(offer.Href) {
		return nil, errors.New("the https server offers it at a URL that is not https")
	}
	response, err := c.send(http.MethodGet, offer.Link, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func isHTTPS(url string) bool { return strings.HasPrefix(strings.ToLower(url), "https://") }

// send shows no URL in its own errors, since a query may hold a token.
func (c Client) send(method string, link Link, body []byte) (*http.Response, error) {
	request, err := http.NewRequest(method, link.Href, bytes.NewReader(body))
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("the server gave a URL that is not http or https")
	}
	if body != nil {
		request.Header.Set("Accept", transport.LFSMediaType)
		request.Header.Set("Content-Type", transport.LFSMediaType)
	}
	for name, value := range link.Header {
		request.Header.Set(name, value)
	}
	client := http.Client{Transport: c.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case len(via) > maxRedirects:
			return errors.New("it redirects without end")
		case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
			return errors.New("it redirects from https to http")
		case next.URL.Host != request.URL.Host:
			// net/http would keep most headers, and all of them for another port or a subdomain.
			for name := range link.Header {
				next.Header.Del(name)
			}
			next.Header.Del("Referer")
		}
		if body != nil && next.Method != method { // net/http turns a POST into a GET at a 301 or 302
			next.Method, next.GetBody, next.ContentLength = method, request.GetBody, request.ContentLength
			next.Body = io.NopCloser(bytes.NewReader(body))
			next.Header.Set("Content-Type", transport.LFSMediaType)
		}
		return nil
	}}
	return client.Do(request)
}

// Copy writes exactly the content that the pointer names, or fails.
func (p Pointer) Copy(w io.Writer, r io.Reader) error {
	sum := sha256.New()
	size, err := io.Copy(io.MultiWriter(w, sum), io.LimitReader(r, p.Size))
	if err != nil {
		return err
	}
	if extra, _ := io.CopyN(io.Discard, r, 1); extra > 0 || size != p.Size || hex.EncodeToString(sum.Sum(nil)) != p.OID {
		return ErrWrongContent
	}
	return nil
}
