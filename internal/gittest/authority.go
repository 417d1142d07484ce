package gittest

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Authority is a private CA.
type Authority struct {
	// File holds its certificate.
	File string

	t           *testing.T
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// NewAuthority returns one that may certify only these domains, or any if there are none.
func NewAuthority(t *testing.T, domains ...string) *Authority {
	a := &Authority{t: t, key: newKey(t)}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, PermittedDNSDomains: domains,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	require.NoError(t, err)
	a.certificate, err = x509.ParseCertificate(der)
	require.NoError(t, err)
	a.File = FileWith(t, asPEM("CERTIFICATE", der))
	return a
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// Pool trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Issue returns a certificate for 127.0.0.1, localhost and ProxiedHost, after any changes.
func (a *Authority) Issue(changes ...func(*x509.Certificate)) tls.Certificate {
	return a.IssueFor(newKey(a.t), changes...)
}

// IssueFor is Issue for a key of the caller's.
func (a *Authority) IssueFor(key crypto.Signer, changes ...func(*x509.Certificate)) tls.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "a server"}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour),
		DNSNames: []string{"localhost", ProxiedHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, change := range changes {
		change(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	require.NoError(a.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// IssueWithNegativeSerial sets the serial's sign bit and signs again, since package x509 makes no such certificate.
func (a *Authority) IssueWithNegativeSerial() tls.Certificate {
	issued := a.Issue(func(c *x509.Certificate) { c.SerialNumber = new(big.Int).SetBytes([]byte("\x7fserial")) })
	var parts struct {
		Signed, Algorithm asn1.RawValue
		Signature         asn1.BitString
	}
	_, err := asn1.Unmarshal(bytes.Replace(issued.Certificate[0], []byte("\x7fserial"), []byte("\x80serial"), 1), &parts)
	require.NoError(a.t, err)
	sum := sha256.Sum256(parts.Signed.FullBytes)
	signature, err := ecdsa.SignASN1(rand.Reader, a.key, sum[:])
	require.NoError(a.t, err)
	parts.Signature = asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	issued.Certificate[0], err = asn1.Marshal(parts)
	require.NoError(a.t, err)
	return issued
}

// PEMFiles writes a certificate and its key.
func PEMFiles(t *testing.T, pair tls.Certificate) (certificate, key string) {
	der, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(t, err)
	return FileWith(t, asPEM("CERTIFICATE", pair.Certificate[0])), FileWith(t, asPEM("PRIVATE KEY", der))
}

// WithTLS is a way to start a server, like httptest.NewTLSServer.
func WithTLS(pair tls.Certificate, changes ...func(*tls.Config)) func(http.Handler) *httptest.Server {
	return func(handler http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		security := &tls.Config{Certificates: []tls.Certificate{pair}}
		for _, change := range changes {
			change(security)
		}
		server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return security, nil }}
		server.StartTLS()
		return server
	}
}

// ForgetSystemAuthorities hides the machine's CAs from this process and its children.
// They sign no test's server, and parsing them under the race detector is most of what a worker costs.
func ForgetSystemAuthorities() {
	_ = os.Setenv("SSL_CERT_FILE", os.DevNull)
	_ = os.Setenv("SSL_CERT_DIR", os.DevNull)
	_ = os.Unsetenv("GIT_SSL_CAINFO")
	_ = os.Unsetenv("GIT_SSL_CAPATH")
}
