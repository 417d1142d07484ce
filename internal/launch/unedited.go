package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"
)

// Unedited returns the socket of the master that runs with a config file, if nobody has to read that with Salt: this
// install is the master's, and no file of the config has changed since it started. Otherwise it returns "".
func Unedited(confFile, version string) string {
	daemons, self := MastersOf(confFile), Identify(version, 0)
	if len(daemons) == 0 {
		return ""
	}
	files := configFiles{seen: map[string]bool{}, users: []int{os.Geteuid()}}
	if files.read(confFile, "master.d/*.conf") != nil {
		return ""
	}
	for _, daemon := range daemons {
		if !slices.Contains(files.users, daemon.UID) {
			continue
		}
		running, err := greet(daemon.Socket, daemon.UID)
		if err == nil && running.Executable == self.Executable && running.Build == self.Build && startOf(running.MasterPID).After(files.changed) {
			return daemon.Socket
		}
	}
	return ""
}

// configFiles follows a config's includes as Salt does.
type configFiles struct {
	seen map[string]bool
	// users may speak for the master: the caller, and whoever the config names.
	users []int
	// changed is the last time that any file was changed, added or removed.
	changed time.Time
}

func (c *configFiles) read(path string, defaultInclude any) error {
	if c.seen[path] {
		return nil
	}
	c.seen[path] = true
	c.noteChange(path)
	options := struct {
		User           string `yaml:"user"`
		Include        any    `yaml:"include"`
		DefaultInclude any    `yaml:"default_include"`
	}{DefaultInclude: defaultInclude}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		c.noteChange(filepath.Dir(path))
	} else if err := errors.Join(err, yaml.Unmarshal(content, &options)); err != nil {
		return err
	}
	if account, err := user.Lookup(options.User); err == nil {
		uid, _ := strconv.Atoi(account.Uid) // it is a number on Linux
		c.users = append(c.users, uid)
	}
	for _, pattern := range slices.Concat(asList(options.DefaultInclude), asList(options.Include)) {
		if err := c.include(fmt.Sprint(pattern), filepath.Dir(path)); err != nil {
			return err
		}
	}
	return nil
}

func (c *configFiles) include(pattern, dir string) error {
	if strings.HasPrefix(pattern, "~") || strings.ContainsAny(filepath.Dir(pattern), "*?[") || strings.Contains(pattern, "[") {
		return errors.New("only Salt can tell which files that names")
	}
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(dir, pattern)
	}
	c.noteChange(filepath.Dir(pattern))
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		err = cmp.Or(err, c.read(path, nil))
	}
	return err
}

// noteChange takes the inode's time, which no copy or rename preserves, of a link and of its target.
func (c *configFiles) noteChange(path string) {
	for _, stat := range []func(string, *unix.Stat_t) error{unix.Lstat, unix.Stat} {
		var info unix.Stat_t
		if stat(path, &info) == nil && time.Unix(info.Ctim.Unix()).After(c.changed) {
			c.changed = time.Unix(info.Ctim.Unix())
		}
	}
}

func asList(value any) []any {
	if list, isList := value.([]any); isList || value == nil {
		return list
	}
	return []any{value}
}

// startOf is zero for a process that is not running.
func startOf(pid int) time.Time {
	const tick = 10 * time.Millisecond
	var uptime unix.Timespec
	found, err := procfs.NewProc(pid)
	if err != nil {
		return time.Time{}
	}
	stat, err := found.Stat()
	if errors.Join(err, unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)) != nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(stat.Starttime)*tick - time.Duration(uptime.Nano()))
}
