package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// network tells a refused client certificate from a network fault. In TLS 1.3
// the refusal comes after the handshake, and may be lost as the connection closes.
type network struct {
	http.Transport
	wasAskedForCertificate atomic.Bool
	// ctx ends with all connections, also one whose answer was not read to its end.
	ctx      context.Context
	closeAll context.CancelFunc
}

func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, kind, address)
	if err == nil {
		context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.Transport.RoundTrip(request)
	if n.wasAskedForCertificate.Swap(false) && err != nil {
		return nil, fault.New(fault.Transient, "the server wants a client certificate, and hung up ("+err.Error()+")",
			"Check that client_cert and client_key are set, and that the server trusts them.")
	}
	return response, err
}

// newNetwork takes each setting from Salt's options, or else from where git would.
func newNetwork(source config.Source, git gitConfig, secrets *secretSet) (*network, error) {
	// IIS asks for a client certificate only after it has seen the path.
	security := &tls.Config{InsecureSkipVerify: source.SkipTLSVerify, Renegotiation: tls.RenegotiateOnceAsClient}
	option, path := "ca_file", source.CAFile
	if path == "" {
		option, path = "git's sslCAInfo", cmp.Or(os.Getenv("GIT_SSL_CAINFO"), git["http.sslcainfo"])
	}
	if path != "" && !source.SkipTLSVerify {
		var err error
		if security.RootCAs, err = trustAlso(option, path); err != nil {
			return nil, err
		}
	}
	certificate, key := source.ClientCert, source.ClientKey
	if certificate == "" && !source.Guest {
		certificate, key = cmp.Or(os.Getenv("GIT_SSL_CERT"), git["http.sslcert"]), cmp.Or(os.Getenv("GIT_SSL_KEY"), git["http.sslkey"])
	}
	var pair tls.Certificate
	if certificate != "" {
		var err error
		if pair, err = loadClientCertificate(certificate, cmp.Or(key, certificate)); err != nil {
			return nil, err
		}
	}
	n := &network{}
	n.ctx, n.closeAll = context.WithCancel(context.Background())
	n.DialContext = n.dial
	security.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		n.wasAskedForCertificate.Store(true)
		return &pair, nil
	}
	proxy, err := chooseProxy(source.Secrets.ProxyURL, git["http.proxy"])
	n.TLSClientConfig = security
	n.Proxy = func(request *http.Request) (*url.URL, error) {
		chosen, err := proxy(request.URL)
		if chosen != nil {
			password, _ := chosen.User.Password()
			secrets.add(password)
		}
		return chosen, err
	}
	return n, err
}

// lastTrusted spares each fetch the parsing of a bundle, which costs more than a listing does.
var lastTrusted atomic.Pointer[trusted]

type trusted struct {
	certificates []byte
	pool         *x509.CertPool
}

func trustAlso(option, path string) (*x509.CertPool, error) {
	certificates, err := readOptionFile(option, path)
	if err != nil {
		return nil, err
	}
	if last := lastTrusted.Load(); last != nil && bytes.Equal(last.certificates, certificates) {
		return last.pool, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(certificates) {
		return nil, fault.New(fault.Transient, option+" "+path+" holds no certificate in PEM form", "Convert it with openssl x509 -inform der.")
	}
	lastTrusted.Store(&trusted{certificates, pool})
	return pool, nil
}

func loadClientCertificate(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, err := readOptionFile("client_cert", certificatePath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readOptionFile("client_key", keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return pair, fault.New(fault.Transient, "cannot use the client certificate "+certificatePath+" ("+err.Error()+")",
			"Give client_cert and client_key as matching PEM files, the key without a passphrase.")
	}
	return pair, nil
}

// chooseProxy lets NO_PROXY exempt a host from any proxy but the option's, which is set for that remote.
func chooseProxy(option, fromGit string) (func(*url.URL) (*url.URL, error), error) {
	if option != "" {
		return func(*url.URL) (*url.URL, error) { return url.Parse(option) }, nil
	}
	if fromGit != "" && !strings.Contains(fromGit, "://") {
		fromGit = "http://" + fromGit
	}
	if _, err := url.Parse(fromGit); err != nil { // httpproxy would take it for none
		return nil, fault.New(fault.Transient, "git's http.proxy is not a valid URL", "Write it as http://proxy.example.com:3128.")
	}
	variables, all := httpproxy.FromEnvironment(), cmp.Or(os.Getenv("all_proxy"), os.Getenv("ALL_PROXY"))
	variables.HTTPProxy = cmp.Or(fromGit, variables.HTTPProxy, all)
	variables.HTTPSProxy = cmp.Or(fromGit, variables.HTTPSProxy, all)
	return variables.ProxyFunc(), nil
}
