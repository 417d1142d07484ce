package pin

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// keepAdopted is how long a master may stay away, after another has adopted its set, and still find its own.
const keepAdopted = 30 * 24 * time.Hour

// home is the directory of one master's set. It exists once that master has run, and may be empty.
type home string

func (h home) path(name string) string { return filepath.Join(string(h), name) }

func (h home) sibling(name string) home { return home(filepath.Join(filepath.Dir(string(h)), name)) }

func (h home) record() *store.Record[Set] {
	return store.NewRecord[Set](store.Dir(h), "pins.json")
}

// unwritable is for a directory that cannot be made or written to.
func (h home) unwritable(err error) error {
	return fault.New(fault.CannotWrite, fmt.Sprintf("cannot write to %s (%v), so nothing can be pinned, locked or rolled back", h, store.RootCause(err)),
		"Check the free space and the owner of pki_dir")
}

func (h home) lock() (*os.File, error) {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, err
	}
	return store.Lock(h.path("in-use"), lockTimeout)
}

// isInUse waits a moment, since a master that was just stopped leaves its daemon for that long.
func (h home) isInUse() bool {
	lock, err := store.Lock(h.path("in-use"), time.Second)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, store.ErrLockHeld)
}

// adopter returns the directory that this one's set has been copied to, or "".
func (h home) adopter() home {
	name, _ := os.ReadFile(h.path("adopted-by")) // there mostly is none
	if len(name) == 0 {
		return ""
	}
	return h.sibling(string(name))
}

// reclaim makes the directory its own master's again.
func (h home) reclaim() error {
	if err := os.Remove(h.path("adopted-by")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return h.unwritable(err)
	}
	return nil
}

func (h home) siblings() (homes []home, err error) {
	names, err := store.List(filepath.Dir(string(h)))
	for _, name := range names {
		if info, err := os.Stat(string(h.sibling(name))); err == nil && info.IsDir() && name[0] != '.' && h.sibling(name) != h {
			homes = append(homes, h.sibling(name))
		}
	}
	return homes, err
}

// orphans returns the sets that may be this master's under an earlier name.
func (h home) orphans() ([]home, error) {
	siblings, err := h.siblings()
	if err != nil {
		return nil, fmt.Errorf("cannot read which environments are pinned: %w. Check the owner of pki_dir", err)
	}
	if _, missing := os.Stat(string(h)); missing == nil {
		// A master that has its old name back goes on from where its set has got to.
		heir := h
		for range siblings {
			if next := heir.adopter(); slices.Contains(siblings, next) {
				heir = next
			}
		}
		siblings = slices.DeleteFunc(siblings, func(other home) bool { return other != heir })
	}
	return slices.DeleteFunc(siblings, func(other home) bool { return other.adopter() != "" || other.isInUse() }), nil
}

// adopt copies, so that a master which was only down finds its set again. Sets that hold the same count as one.
func (s *Store) adopt(orphans []home) (warning string, err error) {
	var adopted *Set
	for _, orphan := range orphans {
		set, err := readSet(orphan.record())
		switch {
		case err != nil:
			return "", err
		case adopted == nil:
			adopted = set.Clone()
		case !maps.Equal(set.commitsByPlace(), adopted.commitsByPlace()):
			return "", s.home.ambiguous(orphans)
		}
		for env, commits := range set.AllBad() {
			for _, commit := range commits {
				adopted.Mark(env, commit)
			}
		}
	}
	if err := s.home.create(adopted); err != nil {
		return "", err
	}
	if err := s.whileLocked(func() error { return s.write(adopted) }); err != nil {
		return "", err
	}
	if err := s.home.reclaim(); err != nil {
		return "", err
	}
	s.home.prune()
	from := orphans[0]
	_ = store.Dir(from).WriteBytes(from.path("adopted-by"), store.Durable, []byte(filepath.Base(string(s.home)))) // or it is offered again
	if !adopted.Equal(nil) {
		warning = fmt.Sprintf("this master has no pins under its host name and sock_dir, and has adopted those in %s", from)
	}
	return warning, nil
}

// create makes a missing directory appear with its set, since an empty one would say that nothing is pinned.
func (h home) create(set *Set) error {
	if _, err := os.Stat(string(h)); err == nil {
		return nil
	}
	draft := h.sibling("." + filepath.Base(string(h)))
	err := draft.record().Write(set)
	if err == nil {
		err = os.Rename(string(draft), string(h))
	}
	if err != nil {
		return h.unwritable(err)
	}
	return nil
}

func (h home) ambiguous(orphans []home) error {
	names := make([]string, len(orphans))
	for i, orphan := range orphans {
		names[i] = string(orphan)
	}
	return fmt.Errorf("this master has no pins under its host name and sock_dir, and these sets of masters that are not running differ: %s. "+
		"If one was this master's, move it to %s. If this is a new master, make that directory, as the master's user", strings.Join(names, ", "), h)
}

// commitsByPlace leaves out what differs between masters that serve the same.
func (s *Set) commitsByPlace() map[[2]string]store.ID {
	commits := map[[2]string]store.ID{}
	for _, pins := range []map[string]Pin{s.All(), s.AllLocks()} {
		for name, pin := range pins {
			for key, served := range pin.Top().Serving {
				commits[[2]string{name, key}] = served.Tip.Commit
			}
		}
	}
	for _, trial := range s.AllTrials() {
		for _, minion := range trial.Minions {
			for key, served := range trial.Serving {
				commits[[2]string{trial.Env + " " + minion, key}] = served.Tip.Commit
			}
		}
	}
	return commits
}

// prune removes the directories of names that are long gone, which a container gets at each start.
func (h home) prune() {
	siblings, _ := h.siblings() // they do no harm
	for _, other := range siblings {
		if info, err := os.Stat(other.path("adopted-by")); err == nil && time.Since(info.ModTime()) > keepAdopted {
			_ = os.RemoveAll(string(other))
		}
	}
}
