package transport

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"gitsnap/internal/config"
)

// loadCookies returns nil unless http.cookieFile is set. As in git, a file that is not there is an empty one.
func loadCookies(git gitConfig, origin *url.URL, secrets *secretSet) (http.CookieJar, error) {
	path, isSet := git["http.cookiefile"]
	if !isSet {
		return nil, nil
	}
	jar, _ := cookiejar.New(nil) // it cannot fail
	if _, err := os.Stat(config.ExpandHome(path)); errors.Is(err, fs.ErrNotExist) {
		return jar, nil
	}
	content, err := readOptionFile("git's cookieFile", path)
	for line := range strings.Lines(string(content)) {
		if cookie, host := parseCookie(strings.TrimRight(line, "\r\n"), origin.Hostname()); cookie != nil {
			secrets.addLong(cookie.Value)
			jar.SetCookies(&url.URL{Scheme: "https", Host: host, Path: "/"}, []*http.Cookie{cookie})
		}
	}
	return jar, err
}

// parseCookie reads a line in Netscape's format or a Set-Cookie header, and returns nil for any other.
func parseCookie(line, usualHost string) (cookie *http.Cookie, host string) {
	if name, header, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Set-Cookie") {
		if cookie, _ = http.ParseSetCookie(header); cookie == nil || cookie.Domain == "" {
			return cookie, usualHost
		}
		return cookie, strings.TrimPrefix(cookie.Domain, ".")
	}
	fields := strings.Split(strings.TrimPrefix(line, "#HttpOnly_"), "\t")
	if len(fields) != 7 || strings.HasPrefix(fields[0], "#") {
		return nil, ""
	}
	host = strings.TrimPrefix(strings.TrimSpace(fields[0]), ".")
	cookie = &http.Cookie{Path: fields[2], Secure: strings.EqualFold(fields[3], "TRUE"), Name: fields[5], Value: fields[6]}
	if strings.EqualFold(fields[1], "TRUE") {
		cookie.Domain = host
	}
	if seconds, _ := strconv.ParseInt(fields[4], 10, 64); seconds != 0 {
		cookie.Expires = time.Unix(min(seconds, 1<<40), 0)
	}
	return cookie, host
}

// cookieHeader leaves the values as they are. net/http would quote some, and drop characters from others.
func cookieHeader(cookies []*http.Cookie) string {
	pairs := make([]string, len(cookies))
	for i, cookie := range cookies {
		if pairs[i] = cookie.Name + "=" + cookie.Value; cookie.Quoted {
			pairs[i] = cookie.Name + `="` + cookie.Value + `"`
		}
	}
	return strings.Join(pairs, "; ")
}
