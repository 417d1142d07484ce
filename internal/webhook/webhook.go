// Package webhook answers the push hooks of forges. A request can do one thing: have remotes of the
// config fetched. No URL, ref or commit in it is ever used for more than choosing among them.
package webhook

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"gitsnap/internal/config"
	"gitsnap/internal/giturl"
)

// Result is what became of a request.
type Result string

// The results.
const (
	Fetched Result = "fetched"
	// Deferred is a push that is over the rate, and is fetched a little later.
	Deferred     Result = "deferred"
	Ping         Result = "ping"
	Ignored      Result = "ignored"
	Unmatched    Result = "unmatched"
	Malformed    Result = "malformed"
	TooLarge     Result = "too_large"
	Unauthorized Result = "unauthorized"
)

// Results lists them all.
var Results = []Result{Fetched, Deferred, Ping, Ignored, Unmatched, Malformed, TooLarge, Unauthorized}

// Options configures a Handler.
type Options struct {
	config.Webhook
	Remotes []*config.Remote
	// Fetch asks for a fetch that starts after the call, and does not wait for it.
	Fetch func(*config.Remote)
	// Warn logs a message, unless it did so lately.
	Warn  func(string)
	Count func(Result)
}

// Handler takes hooks on any path. It refuses all until LoadSecrets has succeeded.
type Handler struct {
	Options
	secrets atomic.Pointer[[]string]
	pacers  map[*config.Remote]*pacer
	// refusals and complaints are spent only by requests without the secret.
	refusals, complaints *rate.Limiter
}

// New returns a Handler.
func New(options Options) *Handler {
	h := &Handler{
		Options: options, pacers: map[*config.Remote]*pacer{},
		refusals: rate.NewLimiter(1, 20), complaints: rate.NewLimiter(rate.Every(time.Minute), 5),
	}
	h.secrets.Store(new([]string))
	for _, remote := range h.Remotes {
		h.pacers[remote] = newPacer(h.Rate, func() { h.Fetch(remote) })
	}
	return h
}

type answer struct {
	result Result
	status int
	text   string
}

// ServeHTTP answers in a sentence, which forges show beside each delivery.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "Send hooks with POST.", http.StatusMethodNotAllowed)
		return
	}
	var a answer
	if delivery, err := receive(r, *h.secrets.Load(), int64(h.MaxBody)); err != nil {
		a = h.refuse(w, r, err)
	} else {
		a = h.act(delivery, r.URL.Query()["remote"])
	}
	h.Count(a.result)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(a.status)
	_, _ = fmt.Fprintln(w, a.text)
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, err error) answer {
	a := answer{Unauthorized, http.StatusUnauthorized, err.Error()}
	switch {
	case errors.Is(err, errTooLarge):
		a = answer{TooLarge, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %v. Raise gitsnap_webhook_max_body", h.MaxBody)}
	case errors.Is(err, errBrokenOff):
		a.result, a.status = Malformed, http.StatusBadRequest
	case errors.Is(err, errUnsignedTest):
		a.result, a.status = Ping, http.StatusOK
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="gitsnap"`)
	}
	// A request that looks like no forge's is the internet's noise.
	if a.result != Ping && looksLikeAHook(r.Header) && h.complaints.Allow() {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		h.Warn(fmt.Sprintf("webhook: refused a request from %s: %s", host, a.text))
	}
	w.Header().Set("Connection", "close")
	if !h.refusals.Allow() {
		a.status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
		select {
		case <-time.After(time.Second):
		case <-r.Context().Done():
		}
	}
	return a
}

// act answers 2xx for all that a forge may rightly send, since some turn off a hook that fails.
func (h *Handler) act(d delivery, named []string) answer {
	event, err := parseEvent(d)
	if err != nil {
		h.Warn("webhook: " + err.Error())
		return answer{Malformed, http.StatusBadRequest, err.Error()}
	}
	if event.kind == otherEvent {
		return answer{Ignored, http.StatusOK, "ignored: this event is no push"}
	}
	remotes, unknown := h.match(event, named)
	if unknown != "" {
		text := fmt.Sprintf("no remote matches %.200q, so nothing is fetched. If one should, end the hook's URL with ?remote=NAME", giturl.Redact(unknown))
		h.Warn("webhook: " + text)
		return answer{Unmatched, http.StatusOK, text}
	}
	if event.kind == pingEvent {
		return answer{Ping, http.StatusOK, fmt.Sprintf("the secret is right, and a push would fetch %d remote(s)", len(remotes))}
	}
	a := answer{Fetched, http.StatusAccepted, fmt.Sprintf("fetching %d remote(s)", len(remotes))}
	for _, remote := range remotes {
		if !h.pacers[remote].ask() && a.result != Deferred {
			a.result, a.text = Deferred, a.text+" as soon as gitsnap_webhook_rate allows"
		}
	}
	return a
}

// match returns the remotes that a hook is about, or else what it names in vain. One that names nothing is about all.
func (h *Handler) match(e event, named []string) (remotes []*config.Remote, unknown string) {
	names, isMeant := e.repositories, func(remote *config.Remote, name string) bool {
		return giturl.ParseRepository(name).MayBe(remote.Source.Address.Repository())
	}
	named = slices.DeleteFunc(named, func(name string) bool { return strings.TrimSpace(name) == "" })
	if len(named) > 0 {
		names, isMeant = named, func(remote *config.Remote, name string) bool { return name == remote.Label || remote.Answers(name) }
	}
	if len(names) == 0 {
		return h.Remotes, ""
	}
	for _, remote := range h.Remotes {
		if slices.ContainsFunc(names, func(name string) bool { return isMeant(remote, name) }) {
			remotes = append(remotes, remote)
		}
	}
	if len(remotes) == 0 {
		return nil, names[0]
	}
	return remotes, ""
}
