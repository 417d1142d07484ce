// Package giturl reads the URLs of repositories, in every form that git takes. It touches
// neither disk nor network, and nothing that it returns for showing holds a secret.
package giturl

import "strings"

// Transport is the way to a remote.
type Transport string

// The transports.
const (
	HTTP  Transport = "http"
	SSH   Transport = "ssh"
	Git   Transport = "git"
	Local Transport = "local"
)

// Address is a parsed URL. For ssh, Host may start with "user@".
type Address struct {
	Transport        Transport
	Host, Port, Path string
}

// Hostname is Host without a user, in lower case.
func (a Address) Hostname() string {
	return strings.ToLower(a.Host[strings.LastIndex(a.Host, "@")+1:])
}

// OverHTTPS returns the URL at which a forge also serves what it has at an ssh or git address.
func (a Address) OverHTTPS() string { return joinPath("https://"+Bracketed(a.Hostname())+"/", a.Path) }

// Bracketed writes an IPv6 address as a URL does.
func Bracketed(host string) string {
	if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	return host
}

// HostAndPort is Hostname with the port, if the URL gives one.
func (a Address) HostAndPort() string {
	if a.Port == "" {
		return a.Hostname()
	}
	return a.Hostname() + ":" + a.Port
}

// IsHost reports whether text is a host's name or address.
func IsHost(text string) bool { return sshHostPattern.MatchString(text) }
