package pin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"gitsnap/internal/store"
)

// lockPatience gives an earlier daemon of this master time to stop.
const lockPatience = 5 * time.Second

// ErrOutdated says that the set has changed since it was read.
var ErrOutdated = errors.New("the pins have changed meanwhile")

// Board is one master's Set, in a directory beside those of the masters that share its pki_dir.
type Board struct {
	home home
	// ofMaster makes the daemon hold the directory for its life. Any other takes it only to write.
	ofMaster bool
	current  atomic.Pointer[Set]

	mu       sync.Mutex
	file     *store.Record[Set]
	lock     *os.File
	isClosed bool
}

// NewBoard does not touch the disk.
func NewBoard(dir string, ofMaster bool) *Board {
	return &Board{home: home(dir), ofMaster: ofMaster, file: home(dir).record()}
}

// Load must succeed before anything is served, since going on would deploy what somebody held back.
// A master that has no set yet adopts an orphaned one, unless it is known to be no renamed master.
// It returns what is worth a line in the log.
func (b *Board) Load(mayBeRenamed bool) (news string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.home == "" {
		return "", errors.New("this daemon was started without pki_dir, where the pins are. Run the command again")
	}
	var orphans []home
	if mayBeRenamed {
		if orphans, err = b.home.orphans(); err != nil {
			return "", b.unreadable(err)
		}
	}
	switch {
	case len(orphans) > 0:
		return b.adopt(orphans)
	case !b.ofMaster && mayBeRenamed:
		return "", b.unreadable(b.read())
	}
	err = b.whileLocked(b.home.reclaim)
	if _, isUnwritable := errors.AsType[unwritable](err); isUnwritable {
		return err.Error(), b.unreadable(b.read())
	}
	b.home.prune()
	return "", err
}

// unreadable lets a user who is not the master's, as with salt-ssh, do without the master's pins.
func (b *Board) unreadable(err error) error {
	if !b.ofMaster && errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (b *Board) read() error {
	set, err := readSet(b.file)
	if err == nil && !set.Equal(b.Current()) {
		b.current.Store(set)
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

// unwritable is for a directory that cannot be made or written to.
type unwritable struct {
	dir   home
	cause error
}

func (u unwritable) Error() string {
	return fmt.Sprintf("cannot write to %s (%v), so nothing can be pinned, locked or rolled back. "+
		"Check the free space and the owner of pki_dir", u.dir, store.RootCause(u.cause))
}

// whileLocked reads the file first, unless no other daemon can have written it.
func (b *Board) whileLocked(act func() error) error {
	if b.isClosed {
		return errors.New("the daemon is stopping")
	}
	if b.lock == nil {
		lock, err := b.home.lock()
		if errors.Is(err, store.ErrLockHeld) {
			return fmt.Errorf("a running master has the pins in %s. If that is another master with this host name, "+
				"give each a sock_dir or a pki_dir of its own", b.home)
		} else if err != nil {
			return unwritable{b.home, err}
		}
		if err := b.read(); err != nil {
			return errors.Join(err, lock.Close())
		}
		if b.ofMaster {
			b.lock = lock
		} else {
			defer lock.Close()
		}
	}
	return act()
}

// Probe says why a change would fail, or is nil. It asks only for a running master, as any other would leave a directory.
func (b *Board) Probe() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ofMaster {
		return nil
	}
	return b.whileLocked(func() error {
		file, err := store.Dir(b.home).CreateTemp()
		if err != nil {
			return unwritable{b.home, err}
		}
		return errors.Join(file.Close(), os.Remove(file.Name()))
	})
}

// Current costs a request one atomic load.
func (b *Board) Current() *Set { return b.current.Load() }

// Swap replaces old with next, or fails with ErrOutdated. The change is durable before anyone sees it.
func (b *Board) Swap(old, next *Set) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.whileLocked(func() error {
		if b.Current() != old {
			return ErrOutdated
		}
		return b.write(next)
	})
}

func (b *Board) write(set *Set) error {
	if set.Equal(nil) {
		set = nil
	}
	if err := b.file.Write(set); err != nil {
		return unwritable{b.home, err}
	}
	b.current.Store(set)
	return nil
}

// Change swaps in an edited copy, and reports whether that differs.
func (b *Board) Change(edit func(*Set)) (isNews bool, err error) {
	for {
		old := b.Current()
		next := old.Clone()
		if edit(next); next.Equal(old) {
			return false, nil
		}
		if err := b.Swap(old, next); !errors.Is(err, ErrOutdated) {
			return err == nil, err
		}
	}
}

// Mend rewrites the file from memory where the disk differs, and says what it mended.
func (b *Board) Mend() (mended []string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Current() == nil {
		return nil, nil
	}
	err = b.whileLocked(func() (err error) {
		mended, err = b.file.Mend()
		return err
	})
	return mended, err
}

// Close leaves the directory to the next daemon.
func (b *Board) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed = true; b.lock != nil {
		_ = b.lock.Close()
	}
}
