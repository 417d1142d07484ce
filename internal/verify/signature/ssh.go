package signature

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gitsnap/internal/fault"
)

// verifySSH leaves it to ssh-keygen, as git does, so that certificates, options and revocation lists mean the same.
func (v *Verifier) verifySSH(signed Signed) error {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		return errors.New("ssh-keygen is not on the master's PATH. Install the OpenSSH client")
	}
	allowed := bytes.ReplaceAll(v.trust.AllowedData, []byte("\r"), nil)
	for name, content := range map[string][]byte{"allowed": allowed, "revoked": v.trust.RevokedData, "signature": signed.Signature} {
		if err := os.WriteFile(filepath.Join(v.scratch, name), content, 0o600); err != nil {
			return err
		}
	}
	checked, isMatch, err := v.keygen(signed, "check-novalidate", "-n", "git")
	switch {
	case err != nil:
		return err
	case strings.Contains(checked, "usage:"):
		return errors.New("ssh-keygen cannot verify signatures. Install OpenSSH 8.2 or newer")
	case !isMatch:
		return ErrBad
	}
	key := "ssh key " + checked[strings.LastIndex(checked, " ")+1:]
	said, isKnown, err := v.keygen(signed, "find-principals", "-f", "allowed")
	if isKnown {
		for principal := range strings.Lines(said) {
			args := []string{"verify", "-n", "git", "-f", "allowed", "-I", strings.TrimSpace(principal)}
			if v.trust.Revoked != "" {
				args = append(args, "-r", "revoked")
			}
			var isGood bool
			said, isGood, err = v.keygen(signed, args...)
			if isGood || err != nil {
				return err
			}
		}
	}
	switch {
	case err != nil:
		return err
	case strings.Contains(said, "expired"):
		return fault.Bad("it is signed by %s, which has expired", key).
			WithFix(fmt.Sprintf("Prolong it in %s, or sign with another", v.trust.Allowed))
	case isKnown && v.trust.Revoked != "" && !strings.Contains(said, "namespace"):
		return fault.Bad("it is signed by %s, which is revoked in %s, or that file is no list of keys", key, v.trust.Revoked).
			WithFix("Push one that is signed by a valid key")
	}
	return fault.Bad("it is signed by %s, which %s does not allow", key, v.trust.Allowed).
		WithFix("Add a line there with an address and then the public key, or push one that a trusted key has signed")
}

// keygen returns the output of a success, or the errors of a failure.
func (v *Verifier) keygen(signed Signed, args ...string) (said string, succeeded bool, err error) {
	cmd := exec.Command("ssh-keygen", append(append([]string{"-Y"}, args...), "-s", "signature")...)
	cmd.Dir, cmd.Stdin = v.scratch, bytes.NewReader(signed.Payload)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return string(exit.Stderr), false, nil
	}
	return strings.TrimSpace(string(output)), err == nil, err
}
