package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

const fixCache = "Check the free space and the owner of cachedir."

// Shortage returns nil unless the machine is out of space or descriptors.
// It names no file, which would be a temporary one and make each fault look new.
func Shortage(err error) *Error {
	switch errno, _ := errors.AsType[syscall.Errno](err); errno {
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS:
		return New(CannotWrite, fmt.Sprintf("cannot write to the cache (%v)", errno), fixCache)
	case syscall.EMFILE, syscall.ENFILE:
		return New(Transient, fmt.Sprintf("no file descriptor is left (%v)", errno), "Raise the master's LimitNOFILE.")
	default:
		return nil
	}
}

// OfWrite explains a failed write to the cache.
func OfWrite(err error) *Error {
	if known := Of(err); known.Fix != "" {
		return known
	}
	return New(CannotWrite, fmt.Sprintf("cannot write to the cache (%v)", err), fixCache)
}

// OfDamage explains what the packs should hold and do not.
func OfDamage(err error) *Error {
	return New(Damaged, fmt.Sprintf("the cache is damaged (%v)", err), "It is being fetched again.")
}

// IsOfMachine tells a full disk or too many open files from a file that is lost.
func IsOfMachine(err error) bool {
	_, isPath := errors.AsType[*fs.PathError](err)
	_, isLink := errors.AsType[*os.LinkError](err)
	return (isPath || isLink) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO)
}
