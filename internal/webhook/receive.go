package webhook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxKept is how much of a body is held in memory. The rest only passes through its signature.
const maxKept = 256 << 10

var (
	errNoProof    = errors.New("it has no signature or token. Give the hook a secret at the forge")
	errWrongProof = errors.New("its signature or token does not match. Give the forge the secret that the master has")
	errBrokenOff  = errors.New("the body broke off. Check the network and any proxy")
	errTooLarge   = errors.New("the body is too large")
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
	var claims []signature
	if !hasToken {
		claims = signatures(r.Header, secrets)
		if len(claims) == 0 && len(tokens(r)) == 0 && r.Header.Get(standardSignature) == "" {
			return d, errNoProof
		} else if len(claims) == 0 {
			return d, errWrongProof
		}
	}

	body, err := readBody(r, claims, maxBody)
	if hasToken && errors.Is(err, errTooLarge) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	d.payload = unwrapForm(body)
	if hasToken || slices.ContainsFunc(claims, signature.holds) {
		return d, nil
	}
	// Of a form, GitHub signs the whole, and Gitea and Forgejo only the payload.
	if len(d.payload) != len(body) {
		for _, claim := range signatures(r.Header, secrets) {
			claim.sum.Write(d.payload)
			if claim.holds() {
				return d, nil
			}
		}
	}
	return d, errWrongProof
}

// readBody feeds the whole body to each signature, and returns it unless it is over maxKept.
func readBody(r *http.Request, claims []signature, maxBody int64) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, errTooLarge
	}
	body := io.LimitReader(r.Body, maxBody+1)
	for _, claim := range claims {
		body = io.TeeReader(body, claim.sum)
	}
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

// unwrapForm goes by the content, since curl calls any body a form.
func unwrapForm(body []byte) []byte {
	if !bytes.HasPrefix(body, []byte("payload=")) {
		return body
	}
	form, _ := url.ParseQuery(string(body)) // what is malformed is then no JSON either
	return []byte(form.Get("payload"))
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
