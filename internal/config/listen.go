package config

import (
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// listenOptions open the daemon's HTTP routes.
var listenOptions = []string{
	"metrics_listen", "metrics_tls_cert", "metrics_tls_key",
	"webhook_listen", "webhook_tls_cert", "webhook_tls_key",
	"webhook_max_body", "webhook_rate", "webhook_secret", "webhook_secret_file",
}

// Listener is a port on which the daemon speaks HTTP.
type Listener struct {
	// Name is the middle of its options' names.
	Name string
	// Address is host:port, or empty if the listener is off.
	Address string
	// CertFile turns TLS on. KeyFile may be the same file.
	CertFile, KeyFile string
	// Err keeps this listener closed, and affects nothing else.
	Err error
}

// IsWanted reports whether the config asks for the listener, rightly or not.
func (l Listener) IsWanted() bool { return l.Address != "" || l.Err != nil }

// Webhook is the listener for forges.
type Webhook struct {
	Listener
	// One of Secret and SecretFile is set.
	Secret, SecretFile string
	MaxBody            Size
	// Rate is how many fetches of one remote hooks may start in a minute.
	Rate int
}

// Listeners returns those that the config asks for.
func (c *Config) Listeners() (wanted []Listener) {
	for _, listener := range []Listener{c.Webhook.Listener, c.Metrics} {
		if listener.IsWanted() {
			wanted = append(wanted, listener)
		}
	}
	return wanted
}

func (p *parser) metrics() Listener {
	s := &settings{parser: p}
	listener := s.listener("metrics", "127.0.0.1:9419")
	listener.Err = s.err
	return listener
}

func (p *parser) webhook() Webhook {
	s := &settings{parser: p}
	hook := Webhook{Listener: s.listener("webhook", "0.0.0.0:9420")}
	if hook.Address != "" {
		hook.Secret, hook.SecretFile = s.text("webhook_secret", ""), s.file("webhook_secret_file", "/etc/salt/webhook_secret")
		hook.MaxBody = s.size("webhook_max_body", 25<<20, 1<<10, 1<<30)
		rate, setAs := s.lookup("webhook_rate")
		hook.Rate = int(math.Ceil(s.toNumber(rate, setAs, "fetches a minute", 60, 60_000)))
		if hook.Secret == "" && hook.SecretFile == "" {
			s.fail("gitsnap_webhook_listen needs a secret. Set gitsnap_webhook_secret_file or gitsnap_webhook_secret, and give the forge the same")
		} else if hook.Secret != "" && hook.SecretFile != "" {
			s.fail("both gitsnap_webhook_secret and gitsnap_webhook_secret_file are set. Remove one")
		}
	}
	hook.Err = s.err
	return hook
}

func (s *settings) listener(name, example string) Listener {
	listener := Listener{Name: name, Address: s.listenAddress(name+"_listen", example)}
	if listener.Address == "" {
		for _, option := range listenOptions {
			if value, setAs := s.lookup(option); s.err == nil && value != nil && strings.HasPrefix(option, name) && s.options[ownPrefix+name+"_listen"] == nil {
				s.warn("%s does nothing without %s%s_listen. Set that to an address such as %s", setAs, ownPrefix, name, example)
			}
		}
		return listener
	}
	listener.CertFile, listener.KeyFile = s.file(name+"_tls_cert", "/etc/salt/gitsnap.crt"), s.file(name+"_tls_key", "/etc/salt/gitsnap.key")
	if listener.KeyFile == "" {
		listener.KeyFile = listener.CertFile
	} else if listener.CertFile == "" {
		s.fail("%[1]s_tls_key is set but %[1]s_tls_cert is not. Set both", ownPrefix+name)
	}
	return listener
}

var listenHost = regexp.MustCompile(`^[\w.:%-]*$`)

// listenAddress reads host:port. A port alone means every address, and false means none.
func (s *settings) listenAddress(name, example string) string {
	value, setAs := s.lookup(name)
	if value == false {
		return ""
	}
	text := "true"
	if value != true {
		text = s.text(name, "")
	}
	if text == "" {
		return ""
	}
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(strings.TrimPrefix(text, "*"))
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil || number == 0 || !listenHost.MatchString(host) {
		s.fail("%s must be an address and a port, with no scheme or path. Write it as %s, or as '[::1]:PORT' for IPv6", setAs, example)
		return ""
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10))
}
