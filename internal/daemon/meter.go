package daemon

import (
	"slices"
	"time"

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
		Remotes:   map[metrics.Remote]metrics.RemoteOptions{},
	}
	for i, remote := range s.remotes {
		options.Remotes[s.metricName(i)] = metrics.RemoteOptions{Interval: remote.Interval, Named: s.namedInConfig(i)}
	}
	if s.config.Webhook.IsWanted() {
		for _, result := range webhook.Results {
			options.HookResults = append(options.HookResults, string(result))
		}
	}
	return &meter{metrics.New(options), s}
}

func (s *session) metricName(index int) metrics.Remote {
	return metrics.Remote{Kind: s.half(index), Label: s.remotes[index].Label}
}

// namedInConfig returns keys of Status.Commits.
func (s *session) namedInConfig(index int) []string {
	if !s.isFileRemote(index) {
		return s.remotes[index].NamedRefs
	}
	return slices.Concat([]string{config.BaseEnv}, s.remotes[index].NamedRefs)
}

func (l *listeners) observeFetch(fetched *mirror.Mirror, took time.Duration, err error) {
	if m := l.meter.Load(); m != nil && m.session.acquired.Load() {
		for i, own := range m.session.mirrorAt {
			if own == fetched {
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
