package daemon

import (
	"slices"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/config"
	"gitsnap/internal/metrics"
	"gitsnap/internal/mirror"
	"gitsnap/internal/store"
	"gitsnap/internal/webhook"
)

// meter is the metrics of one config. Remotes of any other, such as a minion's own, get no series.
type meter struct {
	*metrics.Metrics
	session *session
}

func (s *session) newMeter() *meter {
	options := metrics.Options{
		Version: s.daemon.Identity.Version, Status: s.statusNow,
		CacheSize: func() int64 { return store.DiskUsage(s.daemon.CacheDir) },
		Remotes:   map[bridge.Entry]metrics.RemoteOptions{},
	}
	for i, remote := range s.remotes {
		own := metrics.RemoteOptions{Named: s.namedInConfig(i), Refused: func() int { return s.countRefused(i) }}
		if remote.Poll {
			own.Interval = remote.Interval
		}
		options.Remotes[s.metricName(i)] = own
	}
	if s.config.Webhook.IsWanted() {
		for _, result := range webhook.Results {
			options.HookResults = append(options.HookResults, string(result))
		}
	}
	return &meter{metrics.New(options), s}
}

func (s *session) metricName(index int) bridge.Entry {
	return bridge.Entry{Kind: s.half(index), Label: s.remotes[index].Label}
}

// namedInConfig returns keys of Status.Commits.
func (s *session) namedInConfig(index int) []string {
	if !s.isFileRemote(index) {
		return s.remotes[index].NamedRefs
	}
	return slices.Concat([]string{config.BaseEnv}, s.remotes[index].NamedRefs)
}

// countRefused leaves out a ref that is gone, and one that the entry would never serve.
func (s *session) countRefused(index int) (count int) {
	remote, manifest := s.remotes[index], s.deployer.Remotes[index].Mirror.Manifest()
	if manifest == nil {
		return 0
	}
	for name, ref := range manifest.Served(remote.Policy, remote.KeptRefs) {
		if ref.Problem != "" && !manifest.Refs[name].Commit.IsZero() && remote.MayServe(name) {
			count++
		}
	}
	return count
}

func (l *listeners) observeFetch(fetched *mirror.Mirror, took time.Duration, err error) {
	if m := l.meter.Load(); m != nil && m.session.acquired.Load() {
		for i, remote := range m.session.deployer.Remotes {
			if remote.Mirror == fetched {
				m.ObserveFetch(m.session.metricName(i), took, err)
			}
		}
	}
}

func (l *listeners) countHook(result webhook.Result) {
	if m := l.meter.Load(); m != nil {
		m.CountHook(string(result))
	}
}
