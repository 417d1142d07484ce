package giturl

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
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
	// Neither user nor host may start with a dash, which ssh would take for an option, or hold what the shell of a ProxyCommand would run.
	sshHostPattern = regexp.MustCompile(`^([\pL\w](\\?[\pL\w.@+=-])*@)?([\pL\w][\pL\w.+-]*|[0-9A-Fa-f:.]+(%\w[\w.-]*)?)$`)
	scpPattern     = regexp.MustCompile(`^((?:[^/:\[]*@)?(?:\[[^\]/]+\]|[^/:]+)):(.*)$`)
	bracketed      = regexp.MustCompile(`^(.*@)?\[(.*)\](?::(.*))?$`)
	escape         = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// These mean nothing special in a git:// URL.
	plainInPath = strings.NewReplacer(" ", "%20", "?", "%3F", "#", "%23")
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
	authority, path := rest, ""
	if slash := strings.Index(rest, "/"); slash >= 0 {
		authority, path = rest[:slash], rest[slash:]
	}
	switch scheme {
	case "file":
		if authority != "" && authority != "localhost" || path == "" {
			return "", address, nil, errors.New("a file URL needs an absolute path. Write three slashes, as in file:///srv/repo.git")
		}
		return "file://" + rest, Address{Transport: Local, Path: filepath.Clean(unescape(path))}, nil, nil
	case "http", "https":
		return parseNetworkURL(HTTP, scheme, authority, path)
	case "ssh", "git+ssh", "ssh+git":
		address, err = parseSSH(unescape(authority), unescape(path))
		if err != nil {
			return "", Address{}, nil, err
		}
		return "ssh://" + rest, address, nil, nil
	case "sdb":
		return "", address, nil, errors.New("Salt did not resolve this sdb:// value. Check its profile. " +
			"Salt resolves none that has options beneath it, so write such a URL out")
	case "git":
		shown, address, login, err = parseNetworkURL(Git, scheme, authority, plainInPath.Replace(path))
		address.Path = fromHome(address.Path)
		return shown, address, login, err
	}
	return "", address, nil, fmt.Errorf("the scheme %q is not supported. %s", scheme, urlForms)
}

// parseBare reads a local path or the scp form.
func parseBare(raw string) (Address, error) {
	if inHome, isInHome := strings.CutPrefix(raw, "~/"); isInHome {
		raw = os.Getenv("HOME") + "/" + inHome
	}
	if filepath.IsAbs(raw) {
		return Address{Transport: Local, Path: filepath.Clean(raw)}, nil
	}
	match := scpPattern.FindStringSubmatch(raw)
	switch {
	case remoteHelper.MatchString(raw):
		return Address{}, errors.New("the URL names a remote helper, which gitsnap does not run. " + urlForms)
	case match == nil || brokenScheme.MatchString(raw) || strings.Contains(match[2], "@") && strings.Contains(match[2], ":"):
		return Address{}, errors.New("this is not a repository URL. " + urlForms)
	case !strings.Contains(match[1], "@") && strings.Contains(match[2], "@"):
		return Address{}, errors.New("the URL has a login but no scheme. " + urlForms)
	}
	return parseSSH(match[1], match[2])
}

func parseNetworkURL(transport Transport, scheme, authority, path string) (string, Address, *url.Userinfo, error) {
	// net/url refuses much in a password that git takes.
	var login *url.Userinfo
	at := strings.LastIndex(authority, "@")
	if at >= 0 {
		user, password, hasPassword := strings.Cut(authority[:at], ":")
		if login = url.User(unescape(user)); hasPassword {
			login = url.UserPassword(unescape(user), unescape(password))
		}
	}
	// url.Parse's error quotes the URL, so it is never passed on.
	parsed, err := url.Parse(scheme + "://" + authority[at+1:] + path)
	if err != nil || strings.ContainsAny(authority+path, " ?#") || transport == HTTP && strings.Contains(path, "@") && (login != nil || mayBeLogin(parsed)) {
		return "", Address{}, nil, errors.New("the URL is malformed. Check its port, percent-encode any space, " +
			"?, # or @, and give a password in the password option")
	}
	if parsed.Hostname() == "" {
		return "", Address{}, nil, errors.New("the URL has no host. " + urlForms)
	}
	address := Address{Transport: transport, Host: parsed.Hostname(), Port: parsed.Port(), Path: parsed.Path}
	if err := checkPort(address.Port); err != nil {
		return "", Address{}, nil, err
	}
	return strings.TrimRight(parsed.String(), "/"), address, login, nil
}

// mayBeLogin reports whether what stands in the host's place could be the start of a login that holds a slash.
func mayBeLogin(parsed *url.URL) bool {
	_, err := netip.ParseAddr(parsed.Hostname())
	return err != nil && (parsed.Port() != "" || !strings.Contains(parsed.Hostname(), "."))
}

// parseSSH takes brackets around the host, or around it with its user or its port.
func parseSSH(authority, path string) (Address, error) {
	address := Address{Transport: SSH, Host: authority, Path: fromHome(path)}
	if match := bracketed.FindStringSubmatch(authority); match != nil {
		address.Host, address.Port = match[1]+match[2], match[3]
	}
	at := strings.LastIndex(address.Host, "@") + 1
	if strings.Contains(address.Host[:at], ":") {
		return Address{}, errors.New("an ssh URL takes no password. Remove it and set privkey")
	}
	if address.Port == "" && strings.Count(address.Host, ":") == 1 {
		address.Host, address.Port, _ = strings.Cut(address.Host, ":")
	}
	switch {
	case strings.Trim(address.Port, "0123456789") != "":
		return Address{}, errors.New("the URL is malformed. Write ssh://git@host:22/repo.git " +
			"with a port or nothing after the colon, or git@host:repo.git without ssh://")
	case address.Host[at:] == "":
		return Address{}, errors.New("the URL has no host. " + urlForms)
	case !sshHostPattern.MatchString(address.Host):
		return Address{}, errors.New("the ssh user or host is malformed. " + urlForms)
	case address.Path == "" || address.Path[0] == '-':
		return Address{}, errors.New("the URL names no repository after the host. " + urlForms)
	}
	return address, checkPort(address.Port)
}

func checkPort(port string) error {
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && port != "" {
		return errors.New("the URL's port is out of range. Use a number up to 65535")
	}
	return nil
}

// fromHome lets the server see the tilde of /~user/repo first, as git does.
func fromHome(path string) string {
	if strings.HasPrefix(path, "/~") {
		return path[1:]
	}
	return path
}

// unescape leaves a percent sign that starts no escape, as git does.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(escaped string) string {
		decoded, _ := url.PathUnescape(escaped)
		return decoded
	})
}
