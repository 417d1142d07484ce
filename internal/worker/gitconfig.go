package worker

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/internal/config"
)

// gitConfig is what git's own config files say, by lower-case key. Stock heeds
// them, and has no option for a CA or a client certificate, so setups depend on them.
type gitConfig map[string]string

// applyGitConfig returns the source after url.<base>.insteadOf, and the settings for that URL.
func applyGitConfig(source config.Source) (config.Source, gitConfig, error) {
	if source.Guest || source.Address.Transport == config.Local || !hasGitConfig() {
		return source, nil, nil
	}
	pairs, err := readGitConfig("--list")
	settings, rewritten, longest, hasHTTP := gitConfig{}, "", 0, false
	for _, pair := range pairs {
		key, value := pair[0], pair[1]
		base, isRewrite := strings.CutSuffix(strings.TrimPrefix(key, "url."), ".insteadof")
		if rest, matches := strings.CutPrefix(source.URL, value); isRewrite && matches && len(value) > longest {
			rewritten, longest = base+rest, len(value)
		}
		settings[key], hasHTTP = value, hasHTTP || strings.HasPrefix(key, "http.")
	}
	if rewritten != "" {
		if source, err = source.At(rewritten); err != nil {
			return source, nil, &Failure{Transient, "git's insteadOf makes a bad URL of it: " + err.Error(), ""}
		}
	}
	if hasHTTP && source.Address.Transport == config.HTTP {
		pairs, err = readGitConfig("--get-urlmatch", "http", source.URL)
		for _, pair := range pairs {
			settings[pair[0]] = pair[1]
		}
	}
	return source, settings, err
}

// hasGitConfig saves most masters a process for each fetch.
func hasGitConfig() bool {
	home := os.Getenv("HOME")
	return slices.ContainsFunc([]string{
		os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig", filepath.Join(home, ".gitconfig"),
		filepath.Join(home, ".config/git/config"), filepath.Join("/", os.Getenv("XDG_CONFIG_HOME"), "git/config"),
	}, exists)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readGitConfig(args ...string) (pairs [][2]string, err error) {
	output, err := gitCommand(append([]string{"config", "--null"}, args...)...).Output()
	// git exits 1 if nothing matches, and a master without git has no use for its config.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != 1 {
		return nil, &Failure{Transient, "cannot read git's config (" + strings.TrimSpace(string(exit.Stderr)) + ")", "Correct that file."}
	}
	for item := range strings.SplitSeq(string(output), "\x00") {
		if key, value, hasValue := strings.Cut(item, "\n"); hasValue {
			pairs = append(pairs, [2]string{key, value})
		}
	}
	return pairs, nil
}

// gitCommand runs in no repository, and asks nothing of a terminal.
func gitCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never")
	return cmd
}
