package worker

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

const (
	causeBadLogin = "authentication failed"

	fixURL     = "Check the URL, and that the configured user may read the repository."
	fixNetwork = "Check the URL, and that the server is up and can be reached from the master."
)

var (
	errSHA256 = &Failure{Transient, "the repository uses SHA-256 object names, which gitsnap cannot read",
		"Serve a copy that was made with git init --object-format=sha1."}
	errNotFound   = &Failure{Transient, "repository not found (HTTP 404)", fixURL}
	errProxyLogin = &Failure{Rejected, "the proxy wants another login (HTTP 407)",
		"Give it in the proxy's URL, as in http://user:password@proxy.example.com:3128."}
)

// explain turns an error of go-git or net/http into a cause and a fix.
func explain(err error) error {
	if wrapped, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = wrapped.Err // it has no Unwrap
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Failure{Transient, "the server's certificate is not trusted (" + certificate.Err.Error() + ")",
			"Add its CA to the master's trust store, or give it as ca_file."}
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		if network.Op == "proxyconnect" {
			return &Failure{Transient, "cannot reach the proxy (" + network.Err.Error() + ")",
				"Check the proxy option, git's http.proxy and the master's https_proxy variable."}
		}
		return &Failure{Transient, "cannot reach the server (" + network.Error() + ")", fixNetwork}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if request.Err.Error() == http.StatusText(http.StatusProxyAuthRequired) {
			return errProxyLogin
		}
		return &Failure{Transient, request.Err.Error(), fixNetwork}
	}
	garbled, isGarbled := errors.AsType[*packp.ErrUnexpectedData](err)
	switch {
	case isGarbled && bytes.Contains(garbled.Data, []byte("object-format=sha256")):
		return errSHA256
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return &Failure{Transient, "repository not found", fixURL}
	case errors.Is(err, transport.ErrEmptyUploadPackRequest), errors.Is(err, packp.ErrEmptyInput):
		return &Failure{Transient, "the server's answer was empty", fixNetwork}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &Failure{Transient, "the server's answer was cut short", fixNetwork}
	case isGarbled, errors.Is(err, pktline.ErrInvalidPktLen):
		return &Failure{Transient, "the server's answer is not git's smart protocol, version 0 or 1 (" + err.Error() + ")",
			"Check that the URL is the one for git clone, and that no login page or shell greeting is in the way."}
	}
	return err
}
