package listener

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"

	"gitsnap/internal/config"
)

// certificate is the last good one that the files held.
type certificate struct {
	current         atomic.Pointer[tls.Certificate]
	certPEM, keyPEM []byte
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

func (c *certificate) load(options config.Listener) error {
	prefix := "gitsnap_" + options.Name + "_tls_"
	certPEM, certErr := ReadFile(prefix+"cert", options.CertFile)
	keyPEM, keyErr := ReadFile(prefix+"key", options.KeyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return err
	}
	if c.current.Load() == nil || !bytes.Equal(certPEM, c.certPEM) || !bytes.Equal(keyPEM, c.keyPEM) {
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			return fmt.Errorf("cannot use the certificate %s (%w). Give %scert a PEM chain, and %skey its key with no passphrase",
				options.CertFile, err, prefix, prefix)
		}
		c.current.Store(&pair)
		c.certPEM, c.keyPEM = certPEM, keyPEM
	}
	if end := c.current.Load().Leaf.NotAfter; time.Now().After(end) {
		return fmt.Errorf("the certificate %s expired on %s. Renew it; no restart is needed", options.CertFile, end.Format(time.DateOnly))
	}
	return nil
}
