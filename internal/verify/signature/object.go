package signature

import "bytes"

const (
	pgpStart  = "-----BEGIN PGP SIGNATURE-----"
	sshStart  = "-----BEGIN SSH SIGNATURE-----"
	x509Start = "-----BEGIN SIGNED MESSAGE-----"
)

// Signed is a commit or tag, split as gitformat-signature(5) says. Signature is empty if it has none.
type Signed struct {
	Payload, Signature []byte
}

// SplitCommit takes out the gpgsig header, whose further lines begin with a space.
func SplitCommit(commit []byte) (signed Signed) {
	inHeaders, inSignature := true, false
	for line := range bytes.Lines(commit) {
		inHeaders = inHeaders && line[0] != '\n'
		prefix := "gpgsig "
		if inSignature && line[0] == ' ' {
			prefix = " "
		}
		rest, hasPrefix := bytes.CutPrefix(line, []byte(prefix))
		inSignature = inHeaders && hasPrefix
		if inSignature {
			signed.Signature = append(signed.Signature, rest...)
		} else {
			signed.Payload = append(signed.Payload, line...)
		}
	}
	return signed
}

// SplitTag cuts at the last line that begins a signature.
func SplitTag(tag []byte) Signed {
	cut := -1
	for _, start := range []string{pgpStart, sshStart, x509Start} {
		cut = max(cut, bytes.LastIndex(tag, []byte("\n"+start)))
	}
	if cut < 0 {
		return Signed{Payload: tag}
	}
	return Signed{tag[:cut+1], tag[cut+1:]}
}
