package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// OfCache is for a person's command. It returns the socket of the daemon of a cache that exists,
// and starts one if need be. Root first becomes the cache's owner, for good.
func OfCache(options Options) (socket string, err error) {
	for _, path := range []*string{&options.CacheDir, &options.SockDir} {
		if *path, err = filepath.Abs(*path); err != nil {
			return "", err
		}
	}
	info, err := os.Stat(options.cacheDir())
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s has no gitsnap cache for sock_dir %s. Give --cachedir and --sock-dir as salt-run config.get shows them",
			options.CacheDir, options.SockDir)
	}
	if err != nil {
		return "", fmt.Errorf("%w. Run this as root or as the master's user", err)
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 && stat.Uid != 0 {
		if err := become(int(stat.Uid), int(stat.Gid)); err != nil {
			return "", err
		}
	}
	daemon, err := Ensure(options)
	return daemon.Socket, err
}

func become(uid, gid int) error {
	groups := []int{gid}
	// A daemon that this starts takes the account's own values in their place.
	err := errors.Join(os.Unsetenv("HOME"), os.Unsetenv("USER"), os.Unsetenv("LOGNAME"))
	if account, unknown := user.LookupId(strconv.Itoa(uid)); unknown == nil {
		names, _ := account.GroupIds() // the cache's own group will do
		for _, name := range names {
			if group, err := strconv.Atoi(name); err == nil {
				groups = append(groups, group)
			}
		}
	}
	return errors.Join(err, syscall.Setgroups(groups), syscall.Setgid(gid), syscall.Setuid(uid))
}
