package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"gitsnap/bridge"
)

// checkOwnership finds what root has left where the master's user must write. Root itself can write anywhere.
func (e *exam) checkOwnership() {
	uid := os.Geteuid()
	if uid == 0 {
		return
	}
	name := strconv.Itoa(uid)
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	// A sync goes through the last two.
	for _, dir := range []string{e.OwnCacheDir, filepath.Join(e.CacheDir, "files"), e.ExtensionModules} {
		if path := firstForeign(dir, uid); path != "" {
			e.add(bridge.LevelFault, "ownership", fmt.Sprintf("%s holds files that do not belong to %s, so they cannot be updated", dir, name),
				fmt.Sprintf("Run chown -R %s on that directory.", name), path)
		}
	}
}

func firstForeign(dir string, uid int) (found string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // gone meanwhile, or never made
		}
		if entry.Name() == "__pycache__" {
			return fs.SkipDir // Python does without bytecode that it cannot replace
		}
		if info, err := entry.Info(); err == nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != uid {
				found = path
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}
