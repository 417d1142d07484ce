// Package listener keeps HTTP ports safely open: with the newest certificate on disk, and a bound on
// what strangers can hold. It knows nothing of what is served there.
package listener

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"syscall"
	"time"

	"gitsnap/internal/config"
)

// Port is one listener.
type Port struct {
	// Prepare keeps the port closed while it fails, and Opened follows each opening.
	Prepare func() error
	Opened  func()

	config      config.Listener
	handler     http.Handler
	certificate certificate
	server      *http.Server
	// stopped is closed when the server accepts no more.
	stopped chan struct{}
}

// New returns a Port that is closed.
func New(options config.Listener, handler http.Handler) *Port {
	return &Port{Prepare: func() error { return nil }, Opened: func() {}, config: options, handler: handler}
}

func (p *Port) isOpen() bool {
	select {
	case <-p.stopped:
		return false
	default:
		return p.server != nil
	}
}

// tend opens the port if need be, and reads the certificate again. It returns what is wrong.
// A port that is open stays so with its last good certificate.
func (p *Port) tend() error {
	if p.config.Err != nil {
		return p.config.Err
	}
	if err := p.Prepare(); err != nil {
		p.close()
		return err
	}
	var fault error
	if p.config.CertFile != "" {
		fault = p.certificate.load(p.config)
		if p.certificate.current.Load() == nil {
			return fault
		}
	}
	if !p.isOpen() {
		if err := p.open(); err != nil {
			return err
		}
		p.Opened()
	}
	return fault
}

func (p *Port) open() error {
	p.close()
	socket, err := net.Listen("tcp", p.config.Address)
	if err != nil {
		return p.explain(err)
	}
	if p.config.CertFile != "" {
		// Without HTTP/2, so that the bound on connections is one on requests.
		socket = tls.NewListener(socket, &tls.Config{GetCertificate: p.certificate.get, MinVersion: tls.VersionTLS12})
	}
	server := &http.Server{
		Handler: p.handler, ConnState: (&connectionLimit{}).track, MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		// Any port scan would write to the log.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	stopped := make(chan struct{})
	p.server, p.stopped = server, stopped
	go func() {
		defer close(stopped)
		_ = server.Serve(socket) // the next tend opens it again
	}()
	return nil
}

func (p *Port) explain(err error) error {
	option := "gitsnap_" + p.config.Name + "_listen"
	fix := "Give " + option + " an address of this machine"
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		fix = "Stop what has the port, or give " + option + " another"
	case errors.Is(err, syscall.EACCES):
		fix = "Give " + option + " a port above 1023, which the master's user may open"
	}
	if errno, isErrno := errors.AsType[syscall.Errno](err); isErrno {
		err = errno
	} else if lookup, isLookup := errors.AsType[*net.DNSError](err); isLookup {
		err = errors.New(lookup.Err)
	}
	return fmt.Errorf("cannot listen on %s: %w. %s", p.config.Address, err, fix)
}

// close frees the port and drops its connections.
func (p *Port) close() {
	if p.server != nil {
		_ = p.server.Close()
		<-p.stopped
		p.server = nil
	}
}
