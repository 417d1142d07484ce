package transport

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// Router reaches the servers that a commit names for its submodules and LFS files. Nobody
// has vouched for them, so config.Router decides which credentials each one gets.
type Router struct {
	config.Router
	// Timeout is how long a server may stay silent.
	Timeout time.Duration
	git     gitPairs
	secrets *secretSet
	// paused holds the fault of each server that has asked for a pause, which outlasts a Router.
	paused sync.Map
}

// Router returns the one for the commits of a source.
func (c *Client) Router(source config.Source) (*Router, error) {
	c.secrets.addAll(source.Secrets)
	reached, _, err := applyGitConfig(source, &c.gitConfig)
	if err != nil {
		return nil, err
	}
	pairs, err := c.gitConfig.list()
	return &Router{Router: config.Router{Entry: source, Reached: reached, Rewrite: pairs.rewrite}, Timeout: source.AnswerTimeout(), git: pairs, secrets: &c.secrets}, err
}

// Connect reads the refs of a submodule's repository.
func (r *Router) Connect(route config.Source) (*Conn, error) {
	return InTime(r, func() (*Conn, error) {
		settings, err := r.git.settingsFor(route)
		if err != nil {
			return nil, err
		}
		return connect(route, settings, func(lines *lineLimit) (session, error) {
			through := r.newTransport(route, lines)
			return newHTTPSession(route.URL, through, through.closeAll)
		})
	})
}

// HTTP returns the way to the LFS server of a repository. It turns a status of 400 or more into an error.
func (r *Router) HTTP(route config.Source, repository string) http.RoundTripper {
	through := r.newTransport(route, &lineLimit{isLifted: true})
	through.lfsOf = repository
	return through
}

// KeepSecret keeps tokens that a server has handed out from all messages.
func (r *Router) KeepSecret(tokens ...string) { r.secrets.addLong(tokens...) }

// Silence is the fault of a server that has used up the Timeout.
func (r *Router) Silence() error {
	return &fault.Error{Reason: fault.Transient, Cause: fmt.Sprintf("the server was silent for %v", r.Timeout), Fix: FixNetwork, OfHost: true}
}

// InTime gives up on a call that cannot be cancelled. It runs on until the worker is killed.
func InTime[T any](r *Router, act func() (T, error)) (value T, err error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := act()
		done <- outcome{value, err}
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-time.After(r.Timeout):
		return value, r.Silence()
	}
}
