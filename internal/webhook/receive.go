package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"net/http"
	"slices"
	"strings"
)

// maxKept is how much of a body is held in memory. The rest only passes through its signature.
const maxKept = 256 << 10

var (
	errNoProof        = errors.New("it has no signature or token. Give the hook a secret at the forge")
	errWrongProof     = errors.New("its signature or token does not match. Give the forge the secret that the master has")
	errNoSecret       = errors.New("the master has no secret to check it with. See gitsnap status")
	errOtherSignature = errors.New("its signature is not HMAC-SHA256. Have the sender sign with that, or send the secret as a bearer token")
	// Bitbucket Data Center may leave its test unsigned, whether or not the hook has a secret.
	errUnsignedTest = errors.New("gitsnap is listening, but this test came unsigned, so the secret was not checked. Push a commit, and see how that is answered")
	errBrokenOff    = errors.New("the body broke off. Check the network and any proxy")
	errTooLarge     = errors.New("the body is too large")
)

// delivery is a request from someone who knows a secret.
type delivery struct {
	header http.Header
	// payload is nil if it was too long to keep.
	payload []byte
}

// signature is what a request claims, and the sum to compare that with.
type signature struct {
	claimed []byte
	sum     hash.Hash
}

func (s signature) holds() bool { return hmac.Equal(s.claimed, s.sum.Sum(nil)) }

// receive authenticates a request. It reads no body that could not change the result.
func receive(r *http.Request, secrets []string, maxBody int64) (delivery, error) {
	d := delivery{header: r.Header}
	hasToken := slices.ContainsFunc(tokens(r), func(token string) bool { return isAmong(token, secrets) })
	// Of a form, GitHub signs the whole, and Gitea and Forgejo only the payload.
	var ofBody, ofPayload []signature
	if !hasToken {
		if ofBody, ofPayload = signatures(r.Header, secrets), signatures(r.Header, secrets); len(ofBody) == 0 {
			return d, whyUnproven(r, secrets)
		}
	}

	form := &formDecoder{payload: sumsOf(ofPayload)}
	body, err := readBody(r, io.MultiWriter(sumsOf(ofBody), form), maxBody)
	if hasToken && errors.Is(err, errTooLarge) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	d.payload = unwrapForm(body)
	if hasToken || slices.ContainsFunc(ofBody, signature.holds) || form.isWhole() && slices.ContainsFunc(ofPayload, signature.holds) {
		return d, nil
	}
	return d, errWrongProof
}

// whyUnproven is for a request with no right token, and no signature that could be right.
func whyUnproven(r *http.Request, secrets []string) error {
	switch {
	case len(secrets) == 0:
		return errNoSecret
	case len(tokens(r)) > 0 || r.Header.Get(standardSignature) != "":
		return errWrongProof
	case r.Header.Get("X-Hub-Signature") != "":
		return errOtherSignature
	case eventName(r.Header) == "diagnostics:ping":
		return errUnsignedTest
	}
	return errNoProof
}

func sumsOf(claims []signature) io.Writer {
	var sums []io.Writer
	for _, claim := range claims {
		sums = append(sums, claim.sum)
	}
	return io.MultiWriter(sums...)
}

// readBody feeds the whole body to sums, and returns it unless it is over maxKept.
func readBody(r *http.Request, sums io.Writer, maxBody int64) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, errTooLarge
	}
	body := io.TeeReader(io.LimitReader(r.Body, maxBody+1), sums)
	kept, err := io.ReadAll(io.LimitReader(body, maxKept))
	rest, restErr := io.Copy(io.Discard, body)
	switch {
	case err != nil || restErr != nil:
		return nil, errBrokenOff
	case int64(len(kept))+rest > maxBody:
		return nil, errTooLarge
	case rest > 0:
		return nil, nil
	}
	return kept, nil
}

// tokens returns what is sent in the clear: by GitLab, by Azure DevOps as a password, or by a script.
func tokens(r *http.Request) []string {
	_, password, _ := r.BasicAuth()
	found := []string{r.Header.Get("X-Gitlab-Token"), password}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		found = append(found, strings.TrimSpace(token))
	}
	return slices.DeleteFunc(found, func(token string) bool { return token == "" })
}

// isAmong compares sums, so that its time tells nothing of a secret, not even the length.
func isAmong(token string, secrets []string) bool {
	given := sha256.Sum256([]byte(token))
	return slices.ContainsFunc(secrets, func(secret string) bool {
		wanted := sha256.Sum256([]byte(secret))
		return hmac.Equal(given[:], wanted[:])
	})
}

// standardSignature is the header of Standard Webhooks, which GitLab's signing tokens follow.
const standardSignature = "Webhook-Signature"

// signatures pairs each signature of a request with each secret. All are HMAC-SHA256.
func signatures(header http.Header, secrets []string) (claims []signature) {
	// Bitbucket has SHA-256 in the last, where the others have SHA-1.
	inHex := cmp.Or(header.Get("X-Hub-Signature-256"), header.Get("X-Forgejo-Signature"), header.Get("X-Gitea-Signature"), header.Get("X-Hub-Signature"))
	claimed, err := hex.DecodeString(strings.TrimPrefix(inHex, "sha256="))
	standard := strings.Fields(header.Get(standardSignature))
	for _, secret := range secrets {
		if err == nil && len(claimed) == sha256.Size {
			claims = append(claims, signature{claimed, hmac.New(sha256.New, []byte(secret))})
		}
		encoded, isSigningToken := strings.CutPrefix(secret, "whsec_")
		key, err := base64.StdEncoding.DecodeString(encoded)
		if !isSigningToken || err != nil || len(key) == 0 {
			continue
		}
		// A sender that changes its key signs with the old and the new.
		for _, versioned := range standard[:min(len(standard), 3)] {
			if claimed, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(versioned, "v1,")); err == nil {
				sum := hmac.New(sha256.New, key)
				sum.Write([]byte(header.Get("Webhook-Id") + "." + header.Get("Webhook-Timestamp") + "."))
				claims = append(claims, signature{claimed, sum})
			}
		}
	}
	return claims
}
