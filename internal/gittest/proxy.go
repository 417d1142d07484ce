package gittest

import (
	"cmp"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// ProxiedHost is a name that a Proxy knows. Clients may use no proxy for 127.0.0.1.
const ProxiedHost = "git.corp.localhost"

// Proxy leads to 127.0.0.1, whichever host it is asked for.
type Proxy struct {
	// Address is its host and port.
	Address string
	// Passed counts the requests and tunnels that it has let through.
	Passed atomic.Int64
	// port, if it is set, is where every tunnel leads.
	port string
}

// NewProxy starts an http proxy. Its middleware, which may be nil, sees the proxy's login as the request's own.
func NewProxy(t *testing.T, start func(http.Handler) *httptest.Server, middleware Middleware) *Proxy {
	p := &Proxy{}
	p.Address = listen(t, start, func(w http.ResponseWriter, r *http.Request) {
		if middleware == nil {
			p.pass(w, r)
			return
		}
		seen := r.Clone(r.Context())
		seen.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		middleware(w, seen, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { p.pass(w, r) }))
	}).Listener.Addr().String()
	return p
}

// NewProxyTo starts an http proxy whose tunnels all lead to one server, so that this can play a host at its usual port.
func NewProxyTo(t *testing.T, server *httptest.Server) *Proxy {
	p := &Proxy{port: strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)}
	p.Address = listen(t, httptest.NewServer, p.pass).Listener.Addr().String()
	return p
}

func (p *Proxy) pass(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		p.Passed.Add(1)
		forward := httputil.ReverseProxy{
			Transport: &http.Transport{DisableKeepAlives: true},
			Rewrite:   func(out *httputil.ProxyRequest) { out.Out.URL.Host = "127.0.0.1:" + r.URL.Port() },
		}
		forward.ServeHTTP(w, r)
	} else if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
		p.tunnel(client, cmp.Or(p.port, r.URL.Port()), "HTTP/1.1 200 OK\r\n\r\n")
	}
}

func (p *Proxy) tunnel(client net.Conn, port, greeting string) {
	defer client.Close()
	server, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		return
	}
	p.Passed.Add(1)
	_, _ = io.WriteString(client, greeting)
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// NewSOCKSProxy starts one that speaks RFC 1928 and wants no login.
func NewSOCKSProxy(t *testing.T) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &Proxy{Address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.speakSOCKS(client)
		}
	}()
	return p
}

func (p *Proxy) speakSOCKS(client net.Conn) {
	read := func(length byte) []byte {
		data := make([]byte, length)
		_, _ = io.ReadFull(client, data)
		return data
	}
	read(read(2)[1])
	_, _ = client.Write([]byte{5, 0})
	length, isAddress := map[byte]byte{1: net.IPv4len, 4: net.IPv6len}[read(4)[3]]
	if !isAddress {
		length = read(1)[0]
	}
	read(length)
	p.tunnel(client, strconv.Itoa(int(binary.BigEndian.Uint16(read(2)))), "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
}
