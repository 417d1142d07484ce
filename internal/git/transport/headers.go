package transport

import (
	"cmp"
	"maps"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gitsnap/internal/fault"
)

// Some servers take any other client for a browser, and send it to a login page.
const userAgent = "git/2.0 (gitsnap)"

func (git gitConfig) userAgent() string {
	return cmp.Or(git.orVariable("GIT_HTTP_USER_AGENT", "http.useragent"), userAgent)
}

// extraHeaders reads http.extraHeader. As in curl, "Name:" alone sends nothing, and "Name;" an empty value.
func extraHeaders(git gitConfig, secrets *secretSet) (http.Header, error) {
	headers := http.Header{}
	for _, line := range git.all("http.extraheader") {
		name, value, _ := strings.Cut(line, ":")
		name, isEmpty := strings.CutSuffix(strings.TrimSpace(name), ";")
		if value = strings.TrimSpace(value); value == "" && !isEmpty {
			continue
		}
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fault.New(fault.Transient, "an http.extraHeader in git's config is malformed", `Write it as "Name: value".`)
		}
		secrets.addLong(value[strings.LastIndex(value, " ")+1:])
		headers.Add(name, value)
	}
	return headers, nil
}

// addHeaders gives a request what git's config has for its server. The request's own token outranks that.
func (t *loginTransport) addHeaders(request *http.Request) {
	token := request.Header.Get("Authorization")
	request.Header.Set("User-Agent", t.git.userAgent())
	if t.isOrigin(request.URL) {
		maps.Copy(request.Header, t.headers.Clone())
		request.Host = cmp.Or(t.headers.Get("Host"), request.Host)
	}
	if token != "" {
		request.Header.Set("Authorization", token)
	}
	if t.cookies != nil {
		if cookies := t.cookies.Cookies(request.URL); len(cookies) > 0 {
			request.Header.Add("Cookie", cookieHeader(cookies))
		}
	}
}
