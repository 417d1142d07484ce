package transport

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/go-ntlmssp"
	"github.com/icholy/digest"
)

// scheme is a way to prove a password, by the name that an operator knows it under.
type scheme string

const (
	basicScheme    scheme = "Basic"
	digestScheme   scheme = "Digest"
	ntlmScheme     scheme = "NTLM"
	kerberosScheme scheme = "Kerberos"
)

var (
	quotedText = regexp.MustCompile(`"(\\.|[^"\\])*"`)
	schemes    = map[string]scheme{"basic": basicScheme, "digest": digestScheme, "ntlm": ntlmScheme, "negotiate": kerberosScheme}
)

// offeredSchemes lists those in some challenges. A server that names none of them gets Basic, as most such expect.
func offeredSchemes(challenges []string) (offered []scheme) {
	for part := range strings.SplitSeq(quotedText.ReplaceAllString(strings.Join(challenges, ","), ""), ",") {
		name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(part)), " ")
		if known, isKnown := schemes[name]; isKnown && !slices.Contains(offered, known) {
			offered = append(offered, known)
		} else if name == "bearer" { // such a server takes its token as a password too
			offered = append(offered, basicScheme)
		}
	}
	if offered == nil {
		return []scheme{basicScheme}
	}
	return offered
}

// usableSchemes returns those to try a login with. Beside NTLM, Basic is for tokens and NTLM for passwords, so it takes both.
func usableSchemes(challenges []string) (usable []scheme) {
	offered := offeredSchemes(challenges)
	for _, candidate := range []scheme{basicScheme, ntlmScheme, digestScheme} {
		if slices.Contains(offered, candidate) && (candidate != digestScheme || usable == nil) {
			usable = append(usable, candidate)
		}
	}
	return usable
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// sendAs sends a request with a login.
func (t *loginTransport) sendAs(request *http.Request, login *login) (*http.Response, error) {
	request.SetBasicAuth(login.user, login.password)
	t.secrets.add(login.secret(), strings.TrimPrefix(request.Header.Get("Authorization"), "Basic "))
	switch login.scheme {
	case digestScheme:
		request.Header.Del("Authorization")
		return (&digest.Transport{Username: login.user, Password: login.password, Transport: t.network}).RoundTrip(request)
	case ntlmScheme:
		// The Negotiator takes the Basic login out of the request. It would pass off a fault of the network as a refusal.
		var lost error
		response, err := ntlmssp.Negotiator{RoundTripper: roundTripFunc(func(step *http.Request) (*http.Response, error) {
			response, err := t.network.RoundTrip(step)
			lost = cmp.Or(lost, err)
			return response, err
		})}.RoundTrip(request)
		return response, cmp.Or(lost, err)
	default:
		return t.network.RoundTrip(request)
	}
}
