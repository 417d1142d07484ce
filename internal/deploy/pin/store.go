package pin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// lockTimeout gives an earlier daemon of this master time to stop.
const lockTimeout = 5 * time.Second

// ErrOutdated says that the set has changed since it was read.
var ErrOutdated = errors.New("the pins have changed meanwhile")

// Store is one master's Set, in a directory beside those of the masters that share its pki_dir.
type Store struct {
	home home
	// ofMaster makes the daemon hold the directory for its life. Any other takes it only to write.
	ofMaster bool
	current  atomic.Pointer[Set]

	mu       sync.Mutex
	file     *store.Record[Set]
	lock     *os.File
	isClosed bool
}

// NewStore does not touch the disk.
func NewStore(dir string, ofMaster bool) *Store {
	return &Store{home: home(dir), ofMaster: ofMaster, file: home(dir).record()}
}

// Load must succeed before anything is served, since going on would deploy what somebody held back.
// A master that has no set yet adopts an orphaned one, unless it is known to be no renamed master.
// It returns what is worth a line in the log.
func (s *Store) Load(mayBeRenamed bool) (warning string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.home == "" {
		return "", errors.New("this daemon was started without pki_dir, where the pins are. Run the command again")
	}
	var orphans []home
	if mayBeRenamed {
		if orphans, err = s.home.orphans(); err != nil {
			return "", s.unreadable(err)
		}
	}
	switch {
	case len(orphans) > 0:
		return s.adopt(orphans)
	case !s.ofMaster && mayBeRenamed:
		return "", s.unreadable(s.read())
	}
	err = s.whileLocked(s.home.reclaim)
	if known, _ := errors.AsType[*fault.Error](err); known != nil && known.Reason == fault.CannotWrite {
		return err.Error(), s.unreadable(s.read())
	}
	s.home.prune()
	return "", err
}

// unreadable lets a user who is not the master's, as with salt-ssh, do without the master's pins.
func (s *Store) unreadable(err error) error {
	if !s.ofMaster && errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (s *Store) read() error {
	set, err := readSet(s.file)
	if err == nil && !set.Equal(s.Current()) {
		s.current.Store(set)
	}
	return err
}

func readSet(file *store.Record[Set]) (*Set, error) {
	set, err := file.Read(func(set *Set) bool { return set.Envs != nil })
	if err != nil {
		return nil, fmt.Errorf("cannot read which environments are pinned: %w. Restore that file, or delete it to serve the newest commits", err)
	}
	return set, nil
}

// Equal takes nil for an empty set.
func (s *Set) Equal(other *Set) bool { return reflect.DeepEqual(s.Clone(), other.Clone()) }

// whileLocked reads the file first, unless no other daemon can have written it.
func (s *Store) whileLocked(act func() error) error {
	if s.isClosed {
		return errors.New("the daemon is stopping")
	}
	if s.lock == nil {
		lock, err := s.home.lock()
		if errors.Is(err, store.ErrLockHeld) {
			return fmt.Errorf("a running master has the pins in %s. If that is another master with this host name, "+
				"give each a sock_dir or a pki_dir of its own", s.home)
		} else if err != nil {
			return s.home.unwritable(err)
		}
		if err := s.read(); err != nil {
			return errors.Join(err, lock.Close())
		}
		if s.ofMaster {
			s.lock = lock
		} else {
			defer lock.Close()
		}
	}
	return act()
}

// Probe says why a change would fail, or is nil. It asks only for a running master, as any other would leave a directory.
func (s *Store) Probe() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ofMaster {
		return nil
	}
	return s.whileLocked(func() error {
		file, err := store.Dir(s.home).CreateTemp()
		if err != nil {
			return s.home.unwritable(err)
		}
		return errors.Join(file.Close(), os.Remove(file.Name()))
	})
}

// Current costs a request one atomic load.
func (s *Store) Current() *Set { return s.current.Load() }

// Swap replaces old with next, or fails with ErrOutdated. The change is durable before anyone sees it.
func (s *Store) Swap(old, next *Set) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.whileLocked(func() error {
		if s.Current() != old {
			return ErrOutdated
		}
		return s.write(next)
	})
}

func (s *Store) write(set *Set) error {
	if set.Equal(nil) {
		set = nil
	}
	if err := s.file.Write(set); err != nil {
		return s.home.unwritable(err)
	}
	s.current.Store(set)
	return nil
}

// Change swaps in an edited copy, and reports whether that differs.
func (s *Store) Change(edit func(*Set)) (hasChanged bool, err error) {
	for {
		old := s.Current()
		next := old.Clone()
		edit(next)
		if next.Equal(old) {
			return false, nil
		}
		if err := s.Swap(old, next); !errors.Is(err, ErrOutdated) {
			return err == nil, err
		}
	}
}

// Expire ends the trials whose time is up, and returns them. They end even if
// the file cannot be written, since whoever reads that ends them too.
func (s *Store) Expire(now time.Time) (expired []Trial) {
	isOver := func(t Trial) bool { return !now.Before(t.Ends) }
	if !slices.ContainsFunc(s.Current().AllTrials(), isOver) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := func() *Set {
		set := s.Current().Clone()
		expired = set.EndTrials(isOver)
		return set
	}
	if s.whileLocked(func() error { return s.write(rest()) }) != nil {
		s.current.Store(rest())
	}
	return expired
}

// Mend rewrites the file from memory where the disk differs, and says what it mended.
func (s *Store) Mend() (mended []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Current() == nil {
		return nil, nil
	}
	err = s.whileLocked(func() (err error) {
		mended, err = s.file.Mend()
		return err
	})
	return mended, err
}

// Close leaves the directory to the next daemon.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	if s.lock != nil {
		_ = s.lock.Close()
	}
}
