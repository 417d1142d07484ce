package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// network connects to servers. It takes each setting from Salt's options, or else from where git would.
type network struct {
	source   config.Source
	git      gitConfig
	secrets  *secretSet
	security *security
	// ctx ends with all connections, also one whose answer was not read to its end.
	ctx      context.Context
	closeAll context.CancelFunc

	mu sync.Mutex
	// ways has one transport for each scheme and host, since the proxy and the check of a certificate depend on them.
	ways map[string]*http.Transport
}

func newNetwork(source config.Source, git gitConfig, secrets *secretSet) (n *network, err error) {
	n = &network{source: source, git: git, secrets: secrets, ways: map[string]*http.Transport{}}
	n.ctx, n.closeAll = context.WithCancel(context.Background())
	n.security, err = newSecurity(source, git)
	return n, err
}

func serverOf(target *url.URL) string { return target.Scheme + "://" + target.Host }

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	way, err := n.wayTo(request.URL)
	if err != nil {
		return nil, err
	}
	var isHandshake atomic.Bool
	trace := &httptrace.ClientTrace{TLSHandshakeDone: func(_ tls.ConnectionState, err error) { isHandshake.Store(err != nil) }}
	response, err := way.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	wasAsked := n.security.wasAskedForCertificate.Swap(false)
	if known, isKnown := errors.AsType[*fault.Error](err); isKnown {
		return nil, known
	}
	switch {
	case err == nil:
		return response, nil
	case wasAsked:
		// In TLS 1.3 the refusal comes after the handshake, and may be lost as the connection closes.
		return nil, fault.New(fault.Transient, "the server wants a client certificate, and hung up ("+err.Error()+")",
			"Check that client_cert and client_key are set, and that the server trusts them.")
	case isHandshake.Load():
		return nil, n.security.explain(err, request.URL.Hostname())
	}
	return nil, err
}

func (n *network) wayTo(target *url.URL) (*http.Transport, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if way := n.ways[serverOf(target)]; way != nil {
		return way, nil
	}
	way := &http.Transport{DialContext: n.dial, TLSClientConfig: n.security.configFor(target.Hostname())}
	if err := n.addProxy(way, target); err != nil {
		return nil, err
	}
	n.ways[serverOf(target)] = way
	return way, nil
}

func (n *network) dial(ctx context.Context, kind, address string) (conn net.Conn, err error) {
	for _, resolved := range n.resolve(address) {
		if conn, err = new(net.Dialer).DialContext(ctx, kind, resolved); err == nil {
			context.AfterFunc(n.ctx, func() { _ = conn.Close() })
			break
		}
	}
	return conn, err
}

// resolve applies http.curloptResolve, each of which is [+]HOST:PORT:ADDRESS,... or else -HOST:PORT to take one back.
func (n *network) resolve(address string) []string {
	host, port, _ := net.SplitHostPort(strings.ToLower(address))
	fixed := map[string]string{}
	for _, entry := range n.git.all("http.curloptresolve") {
		name, rest, _ := strings.Cut(strings.ToLower(strings.TrimLeft(entry, "+-")), ":")
		if forPort, addresses, _ := strings.Cut(rest, ":"); forPort == port {
			fixed[name] = addresses
		}
	}
	for _, name := range []string{host, "*"} {
		if fixed[name] == "" {
			continue
		}
		addresses := strings.Split(fixed[name], ",")
		for i, ip := range addresses {
			addresses[i] = net.JoinHostPort(strings.Trim(ip, "[]"), port)
		}
		return addresses
	}
	return []string{address}
}
