package config

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"gitsnap/internal/giturl"
)

// Access says which credentials a server gets.
type Access int

// The degrees of Access.
const (
	// Anonymous gets none.
	Anonymous Access = iota
	// Listed is in credential_hosts. A login that is stored for it goes before the entry's.
	Listed
	// Own is the entry's host.
	Own
)

var usualPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}

// server is where a URL leads. port is never empty.
type server struct{ scheme, host, port string }

func serverOf(rawURL string) (found server, ok bool) {
	_, address, _, err := giturl.Parse(rawURL)
	found = server{scheme: string(address.Transport), host: address.Hostname()}
	if strings.HasPrefix(strings.ToLower(rawURL), "https://") {
		found.scheme = "https"
	}
	found.port = cmp.Or(address.Port, usualPorts[found.scheme])
	return found, err == nil && address.Transport != giturl.Local
}

// AccessOf is that of the server of a URL. A host that is named without a port is named at the usual one of each scheme.
func (r Router) AccessOf(rawURL string) Access {
	target, ok := serverOf(rawURL)
	if !ok {
		return Anonymous
	}
	isSafe, isUsual := target.scheme != "http" || r.Entry.InsecureAuth, target.port == usualPorts[target.scheme]
	for _, entry := range []Source{r.Entry, r.Reached} {
		if own, ok := serverOf(entry.URL); ok && (own == target || own.host == target.host && isUsual && isSafe) {
			return Own
		}
	}
	hosts := r.Entry.CredentialHosts
	if isSafe && (slices.Contains(hosts, net.JoinHostPort(target.host, target.port)) || isUsual && slices.Contains(hosts, giturl.Bracketed(target.host))) {
		return Listed
	}
	return Anonymous
}

// Anonymous returns the source with nothing that could identify the master to a server.
func (s Source) Anonymous() Source {
	s.User, s.PrivateKey, s.ClientCert, s.ClientKey, s.Guest = "", "", "", "", true
	s.Secrets, s.ForLFS, s.Widened = Secrets{ProxyURL: s.Secrets.ProxyURL}, nil, nil
	return s
}
