package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"gitsnap/internal/giturl"
)

const trustOption = ownPrefix + "on_demand_trust"

var (
	// onDemandOptions are all that a minion may set. None names a file, a command, another host or a hidden ref.
	onDemandOptions = []string{
		"all_saltenvs", "base", "depth", "env", "fallback", "insecure_auth", "mountpoint", "name", "optional",
		"password", "root", "ssl_verify", "user",
	}
	credentialOptions = []string{"client_cert", "client_key", "pass_env", "passphrase", "password", "password_file", "privkey", "user"}
)

// onDemand reads a block that a minion supplied. Pillar templates run on the
// master, so only a repository that the operator chose may have any, or get
// the master's credentials.
func (p *parser) onDemand(value any, configured []PillarBlock) ([]PillarBlock, error) {
	isAllTrusted := true
	block, err := p.pillarBlock("on-demand gitsnap", value, labels{}, func(s *settings, rawURL string) Source {
		source, isTrusted := s.onDemandSource(rawURL, configured)
		isAllTrusted = isAllTrusted && isTrusted
		return source
	})
	if err != nil {
		return nil, err
	}
	block.DataOnly = !isAllTrusted
	for _, remote := range block.Remotes {
		remote.KeptRefs = nil
	}
	return []PillarBlock{block}, nil
}

func (s *settings) onDemandSource(rawURL string, configured []PillarBlock) (source Source, isTrusted bool) {
	for _, name := range slices.Sorted(maps.Keys(s.own)) {
		if !slices.Contains(onDemandOptions, name) {
			s.fail("a minion may not set %s. Remove it, or put the entry in the master's ext_pillar", name)
		}
	}
	shown, address, login, err := giturl.Parse(rawURL)
	if err != nil {
		s.fail("%w", err)
		return Source{}, false
	}
	known := findSource(configured, shown)
	isTrusted = known != nil || s.trusts(shown, address)
	hasOwnLogin := address.Transport == giturl.HTTP && (login != nil || s.hasOwn("user") || s.hasOwn("password"))
	switch {
	case address.Transport == giturl.Local:
		s.fail("a minion may not name a path on the master. Use a URL")
	case address.Transport == giturl.SSH && !isTrusted:
		s.fail("ssh would use the master's keys. Use an https URL, or add this one to %s", trustOption)
	case isTrusted && (s.hasOwn("ssl_verify") || s.hasOwn("insecure_auth") && !hasOwnLogin):
		s.fail("a minion may not set ssl_verify or insecure_auth for a repository that the master trusts. Remove it")
	case hasOwnLogin || !isTrusted:
		source = s.guestSource(rawURL)
	case known != nil:
		source = *known
	default:
		source = s.source(rawURL)
	}
	return source, isTrusted
}

func (s *settings) guestSource(rawURL string) Source {
	options := maps.Clone(s.options)
	for _, name := range slices.Concat(credentialOptions, appOptions, dependencyOptions) {
		delete(options, s.role.globalName(name))
	}
	guest := &settings{parser: &parser{options: options}, role: s.role, own: s.own, err: s.err}
	source := guest.source(rawURL)
	source.Guest, s.err = true, guest.err
	source.ForLFS, source.Widened, source.Pointers = nil, nil, !s.flag("lfs", true)
	return source
}

func findSource(blocks []PillarBlock, shown string) *Source {
	for _, block := range blocks {
		for _, remote := range block.Remotes {
			if remote.Source.URL == shown {
				return &remote.Source
			}
		}
	}
	return nil
}

// trusts reports whether gitsnap_on_demand_trust lists the URL, or a directory that holds it.
func (s *settings) trusts(shown string, address giturl.Address) bool {
	// A server may read any of these as a way out of that directory.
	if path, _ := url.PathUnescape(address.Path); path != address.Path || strings.Contains(path, "..") || strings.ContainsAny(path, `\;`) {
		return false
	}
	return slices.ContainsFunc(s.list("on_demand_trust"), func(trusted string) bool {
		trusted = strings.TrimRight(trusted, "/")
		return shown == trusted || strings.HasPrefix(shown, trusted+"/") ||
			strings.HasSuffix(trusted, ":") && !strings.Contains(shown, "://") && strings.HasPrefix(shown, trusted)
	})
}
