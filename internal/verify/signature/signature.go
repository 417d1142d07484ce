// Package signature verifies the OpenPGP and ssh signatures of commits and tags
// against the files that the config names. It asks no key server, and never opens a pack.
//
// A key must be valid now. The time in a commit or signature is the signer's
// own word, and whoever has an expired key could set it back.
package signature

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// Trust is the content of the files of a config.Signers at one instant.
type Trust struct {
	config.Signers
	KeyringData, AllowedData, RevokedData []byte
	// Fault says why one of the files cannot be read. Nothing is then trusted.
	Fault string
}

// Load reads the files.
func Load(signers config.Signers) Trust {
	trust := Trust{Signers: signers}
	read := func(option, path string) []byte {
		if path == "" {
			return nil
		}
		data, err := os.ReadFile(config.ExpandHome(path))
		if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
			trust.Fault = fmt.Sprintf("%s %s cannot be read (%v). Check the path, and that the master's user may read the file",
				option, path, unreadable.Err)
		}
		return bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	trust.KeyringData = read("keyring", signers.Keyring)
	trust.AllowedData, trust.RevokedData = read("allowed_signers", signers.Allowed), read("revoked_signers", signers.Revoked)
	return trust
}

// Digest changes whenever a file does. It is empty if no signature is required.
func (t Trust) Digest() string {
	if !t.AreRequired() {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %x %x %s", t.KeyringData, t.AllowedData, t.RevokedData, t.Fault))
	return hex.EncodeToString(sum[:12])
}

var (
	// ErrUnsigned refuses an object without a signature.
	ErrUnsigned = fault.Bad("it is not signed").WithFix("Push one that is signed by a trusted key")
	// ErrBad refuses a signature that was not made for the object.
	ErrBad = fault.Bad("its signature does not match its content").
		WithFix("Find out who changed it, and push one that is signed anew")
)

// Verifier checks signatures against one Trust.
type Verifier struct {
	trust Trust
	// scratch is an empty directory for the files that ssh-keygen reads.
	scratch string
	keyring *keyring
}

// NewVerifier returns a Verifier that may write to the directory scratch.
func NewVerifier(trust Trust, scratch string) *Verifier {
	return &Verifier{trust: trust, scratch: scratch}
}

// Verify returns nil if a trusted key has made the signature, and a BadCommit if none has.
// Any other error says nothing about the signature.
func (v *Verifier) Verify(signed Signed) error {
	starts := func(start string) bool { return bytes.HasPrefix(signed.Signature, []byte(start)) }
	isPGP, isSSH := starts(pgpStart) || starts(oldPGPStart), starts(sshStart)
	switch {
	case v.trust.Fault != "":
		return fault.Bad("%s", v.trust.Fault)
	case len(signed.Signature) == 0:
		return ErrUnsigned
	case isPGP && v.trust.Keyring == "":
		return fault.Bad("it has an OpenPGP signature, and no keyring is set").
			WithFix("Sign it with an allowed ssh key, or set keyring")
	case isPGP:
		return v.verifyPGP(signed)
	case isSSH && v.trust.Allowed == "":
		return fault.Bad("it has an ssh signature, and allowed_signers is not set").
			WithFix("Sign it with a key of the keyring, or set allowed_signers")
	case isSSH:
		return v.verifySSH(signed)
	}
	return fault.Bad("its signature is neither OpenPGP nor ssh").WithFix("Push one that is signed by a trusted key")
}
