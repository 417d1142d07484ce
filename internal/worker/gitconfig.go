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
func applyGitConfig(source config.Source, listed *listedGitConfig) (config.Source, gitConfig, error) {
	if source.Guest || source.Address.Transport == config.Local {
		return source, nil, nil
	}
	pairs, err := listed.list()
	settings, rewritten, longest, isByURL := gitConfig{}, "", 0, false
	for _, pair := range pairs {
		key, value := pair[0], pair[1]
		base, isRewrite := strings.CutSuffix(strings.TrimPrefix(key, "url."), ".insteadof")
		if rest, matches := strings.CutPrefix(source.URL, value); isRewrite && matches && len(value) > longest {
			rewritten, longest = base+rest, len(value)
		}
		settings[key] = value
		isByURL = isByURL || strings.HasPrefix(key, "http.") && strings.Count(key, ".") > 1 // http.<url>.<name>
	}
	if rewritten != "" {
		if source, err = source.At(rewritten); err != nil {
			return source, nil, &Failure{Transient, "git's insteadOf makes a bad URL of it: " + err.Error(), ""}
		}
	}
	if isByURL && source.Address.Transport == config.HTTP {
		pairs, err = readGitConfig("--get-urlmatch", "http", source.URL)
		for _, pair := range pairs {
			settings[pair[0]] = pair[1]
		}
	}
	return source, settings, err
}

// gitConfigFiles returns the content of the usual files, or nothing if there is none.
func gitConfigFiles() (all string) {
	home := os.Getenv("HOME")
	for _, path := range []string{
		os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig", filepath.Join(home, ".gitconfig"),
		filepath.Join(home, ".config/git/config"), filepath.Join("/", os.Getenv("XDG_CONFIG_HOME"), "git/config"),
	} {
		if content, _ := os.ReadFile(path); exists(path) { // git reports one that cannot be read
			all += path + "\x00" + string(content) + "\x00"
		}
	}
	return all
}

// listedGitConfig saves a worker a process for each fetch, until the files change or unless they include others.
type listedGitConfig struct {
	files string
	pairs [][2]string
}

func (l *listedGitConfig) list() (pairs [][2]string, err error) {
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
