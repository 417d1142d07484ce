package deploy

import (
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"gitsnap/internal/deploy/history"
	"gitsnap/internal/deploy/pin"
	"gitsnap/internal/store"
)

// State is what all configs of one daemon share.
type State struct {
	Pins *pin.Board
	Book *history.Book

	cache store.Dir
	log   *slog.Logger

	// mu admits one Load or TakeOver at a time.
	mu       sync.Mutex
	isLoaded atomic.Bool
}

// Place says where a State is kept.
type Place struct {
	CacheDir, PinsDir string
	// OfMaster is set for a daemon that lives beside a master.
	OfMaster bool
	// OwnsCache is as for store.Open.
	OwnsCache func() bool
}

// Open reads nothing. Call Load next.
func Open(place Place, log *slog.Logger) *State {
	cache := store.Dir(place.CacheDir)
	_ = os.RemoveAll(cache.Temp())
	return &State{Pins: pin.NewBoard(place.PinsDir, place.OfMaster), Book: history.Open(cache, place.OwnsCache), cache: cache, log: log}
}

// Load must succeed before anything is served. After a failure, it may be tried again.
func (s *State) Load() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isLoaded.Load() {
		return nil
	}
	// A cache of format 1 has this master's pins, if there are any.
	news, err := s.Pins.Load(store.FormatOf(string(s.cache)) != 1)
	if err == nil {
		err = s.upgradePins()
	}
	if err != nil {
		return err
	}
	if news != "" {
		s.log.Warn(news)
	}
	store.RecordFormat(string(s.cache), s.cache)
	s.isLoaded.Store(true)
	return nil
}

// IsPinned reports whether the store with this key must be kept, which it must while the pins are unknown.
func (s *State) IsPinned(key string) bool {
	return !s.isLoaded.Load() || s.Pins.Current().Uses(key)
}

func (s *State) storeDir(key string) store.Dir {
	return store.Dir(filepath.Join(string(s.cache), "stores", key))
}
