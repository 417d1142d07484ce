package transport

import (
	"cmp"
	"errors"
	"net/url"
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

// proxyByURL is set in a gitConfig whose http.proxy is from a key with a URL.
const proxyByURL = "proxy by URL"

// listKeys may have many values, which a gitConfig holds as lines. An empty one drops those before it.
var listKeys = []string{"http.extraheader", "http.curloptresolve"}

func (git gitConfig) all(key string) []string {
	return strings.FieldsFunc(git[key], func(r rune) bool { return r == '\n' })
}

// orVariable returns a key's value, unless the variable that outranks it is set.
func (git gitConfig) orVariable(variable, key string) string {
	return cmp.Or(os.Getenv(variable), git[key])
}

func (git gitConfig) isOff(key string) bool {
	value, isSet := git[key]
	return isSet && slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(value))
}

func (git gitConfig) hasCredentialHelper() bool {
	for key, value := range git {
		if strings.HasPrefix(key, "credential.") && strings.HasSuffix(key, ".helper") && value != "" {
			return true
		}
	}
	return false
}

// applyGitConfig returns the source after url.<base>.insteadOf, and the settings for that URL.
func applyGitConfig(source config.Source, listed *listedGitConfig) (config.Source, gitConfig, error) {
	if source.Guest {
		return source, nil, nil
	}
	pairs, err := listed.list()
	if err != nil && source.Address.Transport != giturl.Local { // a path is of use without it
		return source, nil, err
	}
	for _, written := range []string{source.Secrets.WrittenURL, source.URL} {
		if rewritten := pairs.rewrite(written); rewritten != written {
			if source, err = source.Rewritten(rewritten); err != nil {
				return source, nil, fault.New(fault.Transient, "git's insteadOf makes a bad URL of it: "+err.Error(), "")
			}
			break
		}
	}
	settings, err := pairs.settingsFor(source)
	return source, settings, err
}

// withUser returns the URL with the name that it logs in with. It must not be shown, since that may be a token.
func withUser(source config.Source) string {
	user := cmp.Or(source.User, source.Secrets.Token)
	if user == "" || source.Address.Transport != giturl.HTTP {
		return source.URL
	}
	return strings.Replace(source.URL, "://", "://"+url.User(user).String()+"@", 1)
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

// settingsFor has each http.<url>.<name> that applies as http.<name>. A key counts unless a closer one has come before it.
func (pairs gitPairs) settingsFor(source config.Source) (gitConfig, error) {
	target := &url.URL{}
	if source.Address.Transport == giturl.HTTP {
		var err error
		if target, err = url.Parse(withUser(source)); err != nil {
			return nil, errors.New("the URL is malformed")
		}
	}
	settings, closest := gitConfig{}, map[string]closeness{}
	for _, pair := range pairs {
		key, value, rank, applies := pair[0], pair[1], closeness{}, true
		if last := strings.LastIndex(key, "."); strings.HasPrefix(key, "http.") && last > len("http") {
			rank, applies = matchURL(key[len("http."):last], target)
			key = "http" + key[last:]
		}
		if before := closest[key]; !applies || slices.Compare(rank[:], before[:]) < 0 {
			continue
		}
		if value != "" && slices.Contains(listKeys, key) {
			value = settings[key] + "\n" + value
		}
		settings[key], closest[key] = value, rank
	}
	if closest["http.proxy"] != (closeness{}) {
		settings[proxyByURL] = "true"
	}
	return settings, nil
}

// gitConfigFiles returns the content of the usual files and of the variables that add to them, or nothing if there is none.
func gitConfigFiles() (all string) {
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "GIT_CONFIG_") {
			all += variable + "\x00"
		}
	}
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
	pairs, err = readGitConfig()
	if err == nil && files == gitConfigFiles() && !slices.ContainsFunc(pairs, func(pair [2]string) bool { return strings.HasPrefix(pair[0], "include") }) {
		*l = listedGitConfig{files, pairs}
	}
	return pairs, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func readGitConfig() (pairs gitPairs, err error) {
	output, err := gitCommand("config", "--null", "--list").Output()
	// git exits 1 if nothing matches, and a master without git has no use for its config.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != 1 {
		return nil, fault.New(fault.Transient, "cannot read git's config ("+strings.TrimSpace(string(exit.Stderr))+")", "Correct that file.")
	}
	for item := range strings.SplitSeq(string(output), "\x00") {
		if key, value, hasValue := strings.Cut(item, "\n"); hasValue {
			pairs = append(pairs, [2]string{key, value})
		} else if strings.HasPrefix(key, "http.") {
			pairs = append(pairs, [2]string{key, "true"})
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
