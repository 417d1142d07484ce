package transport

import (
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// plainURL leaves out the spellings that git and net/url tidy up in different ways.
var plainURL = regexp.MustCompile(`^https?://(\w+@)?([a-zA-Z]+|\*)(\.([a-zA-Z]+|\*))*(:[1-9]\d{0,3})?(/\w[\w.]*)*/?$`)

func FuzzMatchURLAgreesWithGit(f *testing.F) {
	const target = "https://ops@git.example.com/team/repo.git"
	for _, pattern := range []string{
		"https://git.example.com", "https://GIT.example.com:443/team/", "https://*.example.com/team", "https://*.com", "http://git.example.com",
		"https://git.example.com:8443", "https://git.example.com/team/repo", "https://ops@git.example.com", "https://dev@git.example.com",
		"https://git.example.com/team/repo.git/", "https://git.example.com/Team", "git.example.com", "%",
	} {
		f.Add(pattern, target)
	}
	f.Add("https://ops@example.com", "https://example.com/a")
	f.Fuzz(func(t *testing.T, pattern, target string) {
		parsed, err := url.Parse(target)
		if err != nil {
			return
		}
		_, applies := matchURL(pattern, parsed)
		if plainURL.MatchString(pattern) && plainURL.MatchString(target) && !strings.Contains(target, "*") {
			err := exec.Command("git", "-c", "fuzz."+pattern+".key=1", "config", "--get-urlmatch", "fuzz.key", target).Run()
			assert.Equal(t, err == nil, applies)
		}
	})
}

func FuzzParseCookie(f *testing.F) {
	for _, line := range []string{
		".example.com\tTRUE\t/\tTRUE\t2147483647\to\tgit-a=1//b", "#HttpOnly_h\tFALSE\t/\tFALSE\t0\tn\t", "#h\tFALSE\t/\tFALSE\t0\tn\tv",
		"Set-Cookie: a=b; Domain=.example.com", "Set-Cookie:", "\t\t\t\t99999999999999999999\t\t",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if cookie, host := parseCookie(line, ""); cookie != nil {
			assert.Contains(t, line, host)
			assert.Contains(t, line, cookie.Value)
			assert.True(t, !strings.HasPrefix(line, "#") || strings.HasPrefix(line, "#HttpOnly_"), "a comment is no cookie")
		}
	})
}

func FuzzIsExempt(f *testing.F) {
	for _, list := range []string{"", ".", "*.", ",,", "example.com:443", "[::1]:443 10.0.0.0/8", "ample.com", ":443", "/"} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		target := &url.URL{Scheme: "https", Host: "example.com"}
		if isExempt(target, list) {
			assert.Regexp(t, `\*|(^|[^a-z])(example\.)?com`, strings.ToLower(list))
		}
		assert.True(t, isExempt(target, list+",.example.com"))
	})
}

func FuzzOfferedSchemes(f *testing.F) {
	for _, realm := range []string{"", "a, Basic b", `\", NTLM`, "Negotiate"} {
		f.Add(realm)
	}
	f.Fuzz(func(t *testing.T, realm string) {
		assert.NotEmpty(t, offeredSchemes([]string{realm}))
		challenges := []string{"Digest realm=" + strconv.Quote(realm) + ", qop=auth, NEGOTIATE"}
		assert.Equal(t, []scheme{digestScheme, kerberosScheme}, offeredSchemes(challenges))
	})
}
