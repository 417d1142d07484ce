package transport

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// security holds the TLS settings of a source.
type security struct {
	source config.Source
	git    gitConfig
	// roots is nil for the system's alone.
	roots       *x509.CertPool
	certificate tls.Certificate
	// pins holds the public keys that a server may have, as pinOf writes them. With none, it may have any.
	pins                   []string
	wasAskedForCertificate atomic.Bool
}

func newSecurity(source config.Source, git gitConfig) (s *security, err error) {
	s = &security{source: source, git: git}
	option, file := "ca_file", source.CAFile
	if file == "" {
		option, file = "git's sslCAInfo", git.orVariable("GIT_SSL_CAINFO", "http.sslcainfo")
	}
	if !source.SkipTLSVerify {
		if s.roots, err = trustAlso(option, file, git.orVariable("GIT_SSL_CAPATH", "http.sslcapath")); err != nil {
			return s, err
		}
	}
	certificate, key := source.ClientCert, source.ClientKey
	if certificate == "" && !source.Guest {
		certificate, key = git.orVariable("GIT_SSL_CERT", "http.sslcert"), git.orVariable("GIT_SSL_KEY", "http.sslkey")
	}
	if s.certificate, err = loadClientCertificate(certificate, key); err != nil {
		return s, err
	}
	s.pins, err = readPins(git["http.pinnedpubkey"])
	return s, err
}

func (s *security) configFor(host string) *tls.Config {
	c := &tls.Config{
		RootCAs: s.roots, InsecureSkipVerify: s.source.SkipTLSVerify,
		Renegotiation: tls.RenegotiateOnceAsClient, // IIS asks for a client certificate only after it has seen the path
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			s.wasAskedForCertificate.Store(true)
			return &s.certificate, nil
		},
		VerifyConnection: func(state tls.ConnectionState) error {
			if s.source.LegacyCrypto && !s.source.SkipTLSVerify {
				if err := s.verifyWithCommonName(state.PeerCertificates, host); err != nil {
					return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
				}
			}
			return s.checkPins(state.PeerCertificates[0])
		},
	}
	if s.source.LegacyCrypto {
		c.InsecureSkipVerify = true // VerifyConnection does it
		c.MinVersion = tls.VersionTLS10
		// Old firewalls drop a hello that is long enough for a post-quantum key.
		c.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			if !strings.Contains(suite.Name, "RC4") {
				c.CipherSuites = append(c.CipherSuites, suite.ID)
			}
		}
	}
	c.MinVersion = max(c.MinVersion, s.leastVersion())
	return c
}

// leastVersion is that of http.sslVersion, or 0 unless it asks for more than legacy_crypto would allow.
func (s *security) leastVersion() uint16 {
	return map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}[s.git.orVariable("GIT_SSL_VERSION", "http.sslversion")]
}

// forProxy trusts the server's CA unless the proxy has one of its own.
func (s *security) forProxy(host string) (c *tls.Config, err error) {
	c = &tls.Config{ServerName: host, RootCAs: s.roots, InsecureSkipVerify: s.source.SkipTLSVerify}
	if file := s.git.orVariable("GIT_PROXY_SSL_CAINFO", "http.proxysslcainfo"); file != "" {
		if c.RootCAs, err = trustAlso("git's proxySSLCAInfo", file, ""); err != nil {
			return nil, err
		}
	}
	pair, err := loadClientCertificate(s.git.orVariable("GIT_PROXY_SSL_CERT", "http.proxysslcert"), s.git.orVariable("GIT_PROXY_SSL_KEY", "http.proxysslkey"))
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return c, err
}

// verifyWithCommonName makes every usual check, and so holds the common name to the constraints of the CAs too.
func (s *security) verifyWithCommonName(chain []*x509.Certificate, host string) error {
	options := x509.VerifyOptions{DNSName: host, Roots: s.roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := withCommonName(chain[0]).Verify(options)
	return err
}

// withCommonName returns a copy that has its common name as its one alternative name, if it has no host among those.
func withCommonName(leaf *x509.Certificate) *x509.Certificate {
	if len(leaf.DNSNames)+len(leaf.IPAddresses) > 0 {
		return leaf
	}
	named := *leaf
	// x509 applies constraints only to a certificate that has the extension.
	named.Extensions = append(slices.Clone(leaf.Extensions), pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 17}})
	if address := net.ParseIP(leaf.Subject.CommonName); address == nil {
		named.DNSNames = []string{leaf.Subject.CommonName}
	} else if short := address.To4(); short != nil {
		named.IPAddresses = []net.IP{short}
	} else {
		named.IPAddresses = []net.IP{address}
	}
	return &named
}

const pinPrefix = "sha256//"

func pinOf(publicKey []byte) string {
	sum := sha256.Sum256(publicKey)
	return pinPrefix + base64.StdEncoding.EncodeToString(sum[:])
}

// readPins takes a list of hashes, or the path of a key in PEM or DER.
func readPins(setting string) ([]string, error) {
	if setting == "" {
		return nil, nil
	} else if strings.HasPrefix(setting, pinPrefix) {
		return strings.Split(setting, ";"), nil
	}
	key, err := readOptionFile("git's pinnedPubkey", setting)
	if block, _ := pem.Decode(key); block != nil {
		key = block.Bytes
	}
	return []string{pinOf(key)}, err
}

func (s *security) checkPins(leaf *x509.Certificate) error {
	if pin := pinOf(leaf.RawSubjectPublicKeyInfo); len(s.pins) > 0 && !slices.Contains(s.pins, pin) {
		return fault.New(fault.Transient, "the server's key "+pin+" is not the one that is pinned", "If it was meant to change, correct git's http.pinnedPubkey.")
	}
	return nil
}

// explain is for a handshake that has failed.
func (s *security) explain(err error, host string) *fault.Error {
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.Transient, "the server's certificate is not trusted ("+refused.Err.Error()+")", s.certificateFix(refused.Err, host))
	}
	if _, isOther := errors.AsType[tls.RecordHeaderError](err); isOther {
		return fault.New(fault.Transient, "the server does not speak TLS on that port", "Check the URL's scheme and port.")
	}
	fix := "If the server is old, and has only TLS 1.0, TLS 1.1 or old ciphers, set legacy_crypto: true. Otherwise check it and the network."
	if s.leastVersion() == tls.VersionTLS13 {
		fix = "Check that the server has TLS 1.3, which git's http.sslVersion demands."
	} else if s.source.LegacyCrypto {
		fix = "Check the network, and that the server has a cipher with ECDHE or RSA key exchange."
	}
	return fault.New(fault.Transient, "the TLS handshake with the server failed ("+err.Error()+")", fix)
}

func (s *security) certificateFix(err error, host string) string {
	if misnamed, ok := errors.AsType[x509.HostnameError](err); ok {
		if withCommonName(misnamed.Certificate).VerifyHostname(host) == nil {
			return "It names the host only as its common name, so reissue it with a subjectAltName, or set legacy_crypto: true."
		}
		return "Put a name that the certificate has in the URL, or reissue it."
	}
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case isInvalid && invalid.Reason == x509.Expired:
		return "Renew it, or correct the master's clock."
	case isInvalid:
		return "Reissue it."
	case strings.Contains(err.Error(), "insecure algorithm"): // x509 keeps that error only as text
		return "Reissue it with SHA-256, or give the server's own certificate as ca_file."
	}
	fix := "Add its CA to the master's trust store, or give it as ca_file."
	if _, isOff := os.LookupEnv("GIT_SSL_NO_VERIFY"); isOff || s.git.isOff("http.sslverify") {
		fix += " git is told not to verify it, but gitsnap heeds only ssl_verify: false."
	}
	return fix
}

func loadClientCertificate(certificatePath, keyPath string) (pair tls.Certificate, err error) {
	if certificatePath == "" {
		return pair, nil
	}
	certificate, err := readOptionFile("client_cert", certificatePath)
	if err != nil {
		return pair, err
	}
	key, err := readOptionFile("client_key", cmp.Or(keyPath, certificatePath))
	if err != nil {
		return pair, err
	}
	if pair, err = tls.X509KeyPair(certificate, key); err != nil {
		return pair, fault.New(fault.Transient, "cannot use the client certificate "+certificatePath+" ("+err.Error()+")",
			"Give client_cert and client_key as matching PEM files, the key without a passphrase.")
	}
	return pair, nil
}
