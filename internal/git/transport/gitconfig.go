package transport

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/giturl"
)

// gitConfig is what git's own config files say, by lower-case key. Stock heeds
// them, and has no option for a CA or a client certificate, so setups depend on them.
type gitConfig map[string]string

// applyGitConfig returns the source after url.<base>.insteadOf, and the settings for that URL.
func applyGitConfig(source config.Source, listed *listedGitConfig) (config.Source, gitConfig, error) {
	if source.Guest || source.Address.Transport == giturl.Local {
		return source, nil, nil
	}
	pairs, err := listed.list()
	if err != nil {
		return source, nil, err
	}
	if rewritten := pairs.rewrite(source.URL); rewritten != source.URL {
		if source, err = source.At(rewritten); err != nil {
			return source, nil, fault.New(fault.Transient, "git's insteadOf makes a bad URL of it: "+err.Error(), "")
		}
	}
	settings, err := pairs.settingsFor(source)
	return source, settings, err
}

// gitPairs is git's config as it lists it, in keys and values.
type gitPairs [][2]string

func (pairs gitPairs) rewrite(url string) string {
	rewritten, longest := url, 0
	for _, pair := range pairs {
		base, isRewrite := strings.CutSuffix(strings.TrimPrefix(pair[0], "url."), ".insteadof")
		if rest, matches := strings.CutPrefix(url, pair[1]); isRewrite && matches && len(pair[1]) > longest {
			rewritten, longest = base+rest, len(pair[1])
		}
	}
	return rewritten
}

func (pairs gitPairs) settingsFor(source config.Source) (settings gitConfig, err error) {
	settings, isByURL := gitConfig{}, false
	for _, pair := range pairs {
		settings[pair[0]] = pair[1]
		isByURL = isByURL || strings.HasPrefix(pair[0], "http.") && strings.Count(pair[0], ".") > 1 // http.<url>.<name>
	}
	if isByURL && source.Address.Transport == giturl.HTTP {
		pairs, err = readGitConfig("--get-urlmatch", "http", source.URL)
		for _, pair := range pairs {
			settings[pair[0]] = pair[1]
		}
	}
	return settings, err
}

// gitConfigFiles returns the content of the usual files, or nothing if there is none.
func gitConfigFiles() (all string) {
	home := os.Getenv("HOME")
	for _, path := range []string{
		os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig", filepath.Join(home, ".gitconfig"),
		filepath.Join(home, ".config/git/config"), filepath.Join("/", os.Getenv("XDG_CONFIG_HOME"), "git/config"),
	} {
		if exists(path) {
			content, _ := os.ReadFile(path) // git reports one that cannot be read
			all += path + "\x00" + string(content) + "\x00"
		}
	}
	return all
}

// listedGitConfig saves a worker a process for each fetch, until the files change or unless they include others.
type listedGitConfig struct {
	files string
	pairs gitPairs
}

func (l *listedGitConfig) list() (pairs gitPairs, err error) {
	files := gitConfigFiles()
	switch files {
	case "":
		return nil, nil
	case l.files:
		return l.pairs, nil
	}
	pairs, err = readGitConfig("--list")
	if err == nil && files == gitConfigFiles() && !slices.ContainsFunc(pairs, func(pair [2]string) bool { return strings.HasPrefix(pair[0], "include") }) {
		*l = listedGitConfig{files, pairs}
	}
	return pairs, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readGitConfig(args ...string) (pairs gitPairs, err error) {
	output, err := gitCommand(append([]string{"config", "--null"}, args...)...).Output()
	// git exits 1 if nothing matches, and a master without git has no use for its config.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != 1 {
		return nil, fault.New(fault.Transient, "cannot read git's config ("+strings.TrimSpace(string(exit.Stderr))+")", "Correct that file.")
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
