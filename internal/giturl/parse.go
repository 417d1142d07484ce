package giturl

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// OptionForm says how to write an option beneath a URL.
const OptionForm = `"- name: value", with a space after the colon`

const urlForms = "Use https://host/repo.git, git@host:repo.git, ssh://git@host/repo.git or an absolute path"

var (
	schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+]*)://`)
	// Neither user nor host may start with a dash, which ssh would take for an option.
	sshHostPattern = regexp.MustCompile(`^(\w[\w.@+=-]*@)?(\w[\w.-]*|[0-9A-Fa-f:.]+)$`)
	scpPattern     = regexp.MustCompile(`^([^/:\[]*@)?(?:\[([^\]/]+)\]|([^/:]+)):(.*)$`)
	// A URL whose "://" lost a character would otherwise pass for host:path.
	brokenScheme = regexp.MustCompile(`(?i)^(https?|ssh|file)(:|/)`)
	// What YAML makes of options under a URL that lacks its colon, and git_pillar's old "root=x".
	inlineOption = regexp.MustCompile(`\s(- |\w+=)`)
)

// Parse returns the URL as it may be shown, its parts, and the login that it held.
func Parse(raw string) (shown string, address Address, login *url.Userinfo, err error) {
	if strings.ContainsFunc(raw, unicode.IsControl) {
		return "", address, nil, errors.New("the URL holds a control character. Retype it on one line")
	}
	if inlineOption.MatchString(raw) {
		return "", address, nil, errors.New("options go beneath the URL. End it with a colon and write each as " + OptionForm)
	}
	match := schemePattern.FindStringSubmatch(raw)
	if match == nil {
		address, err = parseBare(raw)
		return raw, address, nil, err
	}
	scheme, rest := strings.ToLower(match[1]), raw[len(match[0]):]
	switch scheme {
	case "file":
		path := strings.TrimPrefix(rest, "localhost")
		if unescaped, err := url.PathUnescape(path); err == nil {
			path = unescaped
		}
		if !filepath.IsAbs(path) {
			return "", address, nil, errors.New("a file URL needs an absolute path. Write three slashes, as in file:///srv/repo.git")
		}
		return "file://" + rest, Address{Transport: Local, Path: filepath.Clean(path)}, nil, nil
	case "http", "https":
		return parseNetworkURL(HTTP, scheme+"://"+rest)
	case "ssh", "git+ssh", "ssh+git":
		return parseNetworkURL(SSH, "ssh://"+rest)
	case "sdb":
		return "", address, nil, errors.New("Salt did not resolve this sdb:// value. Check its profile. " +
			"Salt resolves none that has options beneath it, so write such a URL out")
	case "git":
		return parseNetworkURL(Git, "git://"+rest)
	}
	return "", address, nil, fmt.Errorf("the scheme %q is not supported. %s", scheme, urlForms)
}

// parseBare reads a local path or the scp form.
func parseBare(raw string) (Address, error) {
	if filepath.IsAbs(raw) {
		return Address{Transport: Local, Path: filepath.Clean(raw)}, nil
	}
	match := scpPattern.FindStringSubmatch(raw)
	if match == nil || brokenScheme.MatchString(raw) || strings.Contains(match[4], "@") && strings.Contains(match[4], ":") {
		return Address{}, errors.New("this is not a repository URL. " + urlForms)
	}
	address := Address{Transport: SSH, Host: match[1] + match[2] + match[3], Path: match[4]}
	if match[1] == "" && strings.Contains(address.Path, "@") {
		return Address{}, errors.New("the URL has a login but no scheme. " + urlForms)
	}
	return address, checkSSH(address)
}

func parseNetworkURL(transport Transport, raw string) (string, Address, *url.Userinfo, error) {
	// url.Parse's error quotes the URL, so it is never passed on.
	parsed, err := url.Parse(raw)
	if err != nil || strings.ContainsAny(raw, " ?#") || transport == HTTP && strings.Contains(parsed.EscapedPath(), "@") {
		if transport == SSH {
			return "", Address{}, nil, errors.New("the URL is malformed. Write ssh://git@host:22/repo.git " +
				"with a port or nothing after the colon, or git@host:repo.git without ssh://")
		}
		return "", Address{}, nil, errors.New("the URL is malformed. Check its port, percent-encode any space, " +
			"?, # or @, and give a password in the password option")
	}
	if parsed.Hostname() == "" {
		return "", Address{}, nil, errors.New("the URL has no host. " + urlForms)
	}
	if _, err := strconv.ParseUint(parsed.Port(), 10, 16); err != nil && parsed.Port() != "" {
		return "", Address{}, nil, errors.New("the URL's port is out of range. Use a number up to 65535")
	}
	address := Address{Transport: transport, Host: parsed.Hostname(), Port: parsed.Port(), Path: parsed.Path}
	login := parsed.User
	if transport != SSH {
		parsed.User = nil
		return strings.TrimRight(parsed.String(), "/"), address, login, nil
	}
	if _, has := login.Password(); has {
		return "", Address{}, nil, errors.New("an ssh URL takes no password. Remove it and set privkey")
	}
	if login != nil {
		address.Host = login.Username() + "@" + address.Host
	}
	if strings.HasPrefix(address.Path, "/~") {
		address.Path = address.Path[1:]
	}
	return raw, address, nil, checkSSH(address)
}

func checkSSH(address Address) error {
	switch {
	case !sshHostPattern.MatchString(address.Host):
		return errors.New("the ssh user or host is malformed. " + urlForms)
	case address.Path == "" || address.Path[0] == '-':
		return errors.New("the URL names no repository after the host. " + urlForms)
	}
	return nil
}
