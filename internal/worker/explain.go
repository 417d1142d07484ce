package worker

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"gitsnap/internal/config"
)

const (
	fixURL     = "Check the URL, and that the configured user may read the repository."
	fixNetwork = "Check the URL, and that the server is up and can be reached from the master."
	// maxCause bounds what a remote can write into the log.
	maxCause = 500
)

// explain turns an error of go-git or net/http into a cause and a fix.
func explain(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Failure{Transient, "the server's certificate is not trusted (" + certificate.Err.Error() + ")",
			"Add its CA to the master's trust store."}
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return &Failure{Transient, "cannot reach the server (" + network.Error() + ")", fixNetwork}
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return &Failure{Transient, request.Err.Error(), fixNetwork}
	}
	_, isGarbled := errors.AsType[*packp.ErrUnexpectedData](err)
	switch {
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return &Failure{Transient, "repository not found", fixURL}
	case errors.Is(err, transport.ErrEmptyUploadPackRequest), errors.Is(err, packp.ErrEmptyInput):
		return &Failure{Transient, "the server's answer was empty", fixNetwork}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return &Failure{Transient, "the server's answer was cut short", fixNetwork}
	case isGarbled, errors.Is(err, pktline.ErrInvalidPktLen):
		return &Failure{Transient, "the server's answer is not git's smart protocol for a SHA-1 repository (" + err.Error() + ")",
			"Check that the URL is the one for git clone, and that no login page or shell greeting is in the way."}
	}
	return err
}

// scrub removes the source's secrets, which a server may echo, and makes the cause one short line.
func scrub(failure *Failure, source config.Source) *Failure {
	if failure == nil {
		return nil
	}
	cause := failure.Cause
	secrets := []string{source.Secrets.Token, source.Secrets.Password, source.Secrets.Passphrase}
	if proxy, err := url.Parse(source.Secrets.ProxyURL); err == nil {
		password, _ := proxy.User.Password()
		secrets = append(secrets, password)
	}
	for _, secret := range secrets {
		if secret != "" {
			cause = strings.ReplaceAll(cause, secret, "***")
		}
	}
	cause = strings.Join(strings.Fields(cause), " ")
	if len(cause) > maxCause {
		cause = cause[:maxCause] + "..."
	}
	return &Failure{failure.Reason, strings.TrimSuffix(strings.ToValidUTF8(cause, "?"), "."), failure.Fix}
}
