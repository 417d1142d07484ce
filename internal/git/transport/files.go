package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// readOptionFile reads the file that an option names.
func readOptionFile(option, path string) ([]byte, error) {
	content, err := os.ReadFile(config.ExpandHome(path))
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fault.New(fault.Transient, fmt.Sprintf("cannot read %s %s (%v)", option, unreadable.Path, unreadable.Err),
			"Check the path, and that the master's user may read the file.")
	}
	return content, err
}

// memoryFile returns a path at which this process's children can read content. It never reaches a disk.
func memoryFile(content string) (string, error) {
	fd, err := unix.MemfdCreate("gitsnap", unix.MFD_CLOEXEC)
	if err != nil {
		return "", fmt.Errorf("memfd_create: %w", err)
	}
	if err := unix.Fchmod(fd, 0o600); err != nil {
		return "", err
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)
	return path, os.WriteFile(path, []byte(content), 0)
}
