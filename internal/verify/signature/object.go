package signature

import "bytes"

const (
	pgpStart    = "-----BEGIN PGP SIGNATURE-----"
	oldPGPStart = "-----BEGIN PGP MESSAGE-----"
	sshStart    = "-----BEGIN SSH SIGNATURE-----"
	x509Start   = "-----BEGIN SIGNED MESSAGE-----"
)

// Signed is a commit or tag, split as gitformat-signature(5) says. Signature is empty if it has none.
type Signed struct {
	Payload, Signature []byte
}

// SplitCommit takes out the gpgsig header, whose further lines begin with a space. A header such as
// gpgsig-sha256 signs the same commit under another hash, and so is no part of either.
func SplitCommit(commit []byte) (signed Signed) {
	inHeaders, into := true, &signed.Payload
	for line := range bytes.Lines(commit) {
		inHeaders = inHeaders && line[0] != '\n'
		rest, isSignature := bytes.CutPrefix(line, []byte("gpgsig "))
		switch {
		case inHeaders && line[0] == ' ' && into != &signed.Payload:
			line = line[1:]
		case inHeaders && isSignature:
			line, into = rest, &signed.Signature
		case inHeaders && bytes.HasPrefix(line, []byte("gpgsig")):
			into = new([]byte)
		default:
			into = &signed.Payload
		}
		*into = append(*into, line...)
	}
	return signed
}

// SplitTag cuts at the last line that begins a signature. One in a header is for another hash.
func SplitTag(tag []byte) Signed {
	cut := -1
	for _, start := range []string{pgpStart, oldPGPStart, sshStart, x509Start} {
		cut = max(cut, bytes.LastIndex(tag, []byte("\n"+start)))
	}
	if cut < 0 {
		return Signed{Payload: tag}
	}
	return Signed{SplitCommit(tag[:cut+1]).Payload, tag[cut+1:]}
}
