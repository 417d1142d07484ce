package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ErrLockHeld is why Lock gives up.
var ErrLockHeld = errors.New("another gitsnap process has held")

// Lock takes an exclusive flock on path and waits at most timeout for it.
// Closing the file releases it, and so does the death of the process, so a
// lock is never stale.
func Lock(path string, timeout time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(2 * time.Millisecond) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			_ = file.Close()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		if time.Now().After(deadline) {
			_ = file.Close()
			return nil, fmt.Errorf("%w %s for over %v", ErrLockHeld, path, timeout)
		}
	}
}

// DaemonLock is the file that a daemon holds for its life.
func DaemonLock(cacheDir string) string { return filepath.Join(cacheDir, "daemon.lock") }
