package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// DiskUsage returns the bytes that a directory takes. Files that go meanwhile are left out.
func DiskUsage(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			stat, links := info.Sys().(*syscall.Stat_t), int64(1)
			// Pillar directories are hard links, each of which counts for its share.
			if !info.IsDir() {
				links = max(1, int64(stat.Nlink))
			}
			size += stat.Blocks * 512 / links
		}
		return nil
	})
	return size
}

// PackBytes adds up packs that are named without their extension.
func PackBytes(paths ...string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path + PackExt); err == nil {
			total += info.Size()
		}
	}
	return total
}
