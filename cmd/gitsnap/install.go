package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

func installCommand(i *invocation) *cobra.Command {
	cmd := newVerb("install", "Make Salt load this copy on any Python, and put the command on PATH", "unless Salt then finds this copy, and no other",
		"gitsnap install", "gitsnap install --minion", "gitsnap install -c /home/me/salt --bin-dir /home/me/bin")
	isMinion := cmd.Flags().Bool("minion", false, "do it for a masterless minion's config")
	binDir := cmd.Flags().String("bin-dir", "/usr/local/bin", "link the command in this `DIR`")
	must(cmd.MarkFlagDirname("bin-dir"))
	cmd.RunE = func(*cobra.Command, []string) error {
		role := "master"
		if *isMinion {
			role = "minion"
		}
		return install(i, role, *binDir)
	}
	return cmd
}

// surveyBootstrap loads this copy even if Salt's Python has an older one.
const surveyBootstrap = `import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from saltext.gitsnap import command_runner
del sys.path[0]
command_runner.survey(*sys.argv[2:])`

const dropInText = `# Written by "gitsnap install". It shows Salt where gitsnap is.
# This list replaces any utils_dirs in the main config file, so add yours in a file beside this one.
utils_dirs: %s
`

var ownedByOnePython = regexp.MustCompile(`/(extras-|python)\d+\.\d+(/|$)`)

// survey is what Salt makes of its config.
type survey struct {
	Errors []string `msgpack:"errors"`
	DropIn string   `msgpack:"drop_in"`
	// Default is Salt's own value of utils_dirs, each entry of which it looks for under RootDir.
	Default string `msgpack:"default"`
	RootDir string `msgpack:"root_dir"`
	// OwnFile is the user's file that sets utils_dirs to OwnDirs, if there is one.
	OwnFile string   `msgpack:"own_file"`
	OwnDirs []string `msgpack:"own_dirs"`
	// Copies are the directories in which Salt's user finds gitsnap.
	Copies   []string `msgpack:"copies"`
	User     string   `msgpack:"user"`
	IsUsable bool     `msgpack:"is_usable"`
}

func install(i *invocation, role, binDir string) error {
	binary, home, err := whereInstalled()
	if err != nil {
		return err
	}
	if ownedByOnePython.MatchString(home) {
		return fmt.Errorf("this copy is in %s, which Salt leaves behind when its Python changes. "+
			"Install the wheel with --target /opt/gitsnap, and run /opt/gitsnap/saltext/gitsnap/bin/gitsnap install", home)
	}
	// Salt's user must be able to read what root writes.
	defer syscall.Umask(syscall.Umask(0o022))
	before, err := takeSurvey(i.configDir, role)
	if err != nil {
		return err
	}
	file, err := configure(before, home)
	if err != nil {
		return err
	}
	after, err := takeSurvey(i.configDir, role)
	if err != nil {
		return err
	}
	if err := verify(after, home, file, role); err != nil {
		return err
	}
	i.line("Salt finds " + home + " through " + file + ".")
	link := filepath.Join(binDir, "gitsnap")
	if err := replaceLink(binary, link); err != nil {
		return fmt.Errorf("cannot link the command: %w. Run this as root, or name another directory as --bin-dir", err)
	}
	i.line("The command is " + link + ".")
	i.line("A running " + role + " needs a restart.")
	return i.err
}

func takeSurvey(configDir, role string) (survey, error) {
	var found survey
	if err := awaitPython(&found, surveyBootstrap, configDir, role); err != nil {
		return found, err
	}
	if len(found.Errors) > 0 {
		return found, errors.New(strings.Join(found.Errors, "\n"))
	}
	return found, nil
}

// configure returns the file that names this copy. A user's own list stays the only one, since
// either would replace the other.
func configure(s survey, home string) (string, error) {
	if !strings.HasPrefix(home, strings.TrimSuffix(s.RootDir, "/")+"/") {
		return "", fmt.Errorf("the config sets root_dir, and Salt looks for gitsnap only under it. Install the wheel with --target %s, and run that copy", filepath.Join(s.RootDir, "gitsnap"))
	}
	if s.OwnFile == "" {
		dirs, _ := json.Marshal([]string{s.Default, home}) // strings cannot fail, and JSON is YAML
		if err := replaceFile(s.DropIn, fmt.Sprintf(dropInText, dirs)); err != nil {
			return "", fmt.Errorf("cannot write Salt's config: %w. Run this as root", err)
		}
		return s.DropIn, nil
	}
	if !slices.Contains(s.OwnDirs, home) {
		return "", fmt.Errorf("%s sets utils_dirs, so nothing was changed. Add %s to that list, and run this again", s.OwnFile, home)
	}
	if err := os.Remove(s.DropIn); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot leave utils_dirs to %s: %w. Run this as root", s.OwnFile, err)
	}
	return s.OwnFile, nil
}

func verify(s survey, home, file, role string) error {
	others := slices.DeleteFunc(slices.Clone(s.Copies), func(dir string) bool { return dir == home })
	switch {
	case !s.IsUsable:
		return fmt.Errorf("the user %s, whom Salt runs as, cannot use %s. Run chmod -R a+rX %[2]s, check the directories above it, and run this again", s.User, home)
	case len(others) == len(s.Copies):
		return fmt.Errorf("the list in %s does not lead Salt to %s. Put that directory in utils_dirs in a file that Salt reads, and run this again", file, home)
	case len(others) > 0:
		// A running master would go on without gitsnap, and serve empty pillar.
		return fmt.Errorf("there is another copy of gitsnap in %s, which Salt may load in place of this one. Stop the %s, "+
			"remove that copy with salt-pip uninstall saltext.gitsnap (or pip), run this again, and start the %[2]s", strings.Join(others, " and "), role)
	}
	return nil
}

// replaceFile never shows Salt half a file.
func replaceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func replaceLink(binary, link string) error {
	if info, err := os.Lstat(link); err == nil {
		if info.Mode()&fs.ModeSymlink == 0 {
			return fmt.Errorf("%s exists, and is no link", link)
		}
		if err := os.Remove(link); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
		return err
	}
	return os.Symlink(binary, link)
}
