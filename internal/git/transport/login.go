package transport

import (
	"cmp"
	"fmt"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

type login struct {
	user, password string
	scheme         scheme
	// fix says where to correct it.
	fix string
	// mayBeStale is set for a token that was kept, until the server has taken it.
	mayBeStale bool
}

// secret is the password, or else the name, which forges take as a token.
func (l *login) secret() string { return cmp.Or(l.password, l.user) }

func (l *login) isSame(other *login) bool {
	return other != nil && l.user == other.user && l.password == other.password && l.scheme == other.scheme
}

const loginOptions = "the remote's user and password (gitfs_user and gitfs_password, or their git_pillar_ twins)."

// configuredLogin returns nil if the config has none.
func configuredLogin(source config.Source) (*login, error) {
	configured := &login{user: cmp.Or(source.User, source.Secrets.Token), password: source.Secrets.Password, fix: "Check " + loginOptions}
	if path := source.Secrets.PasswordFile; path != "" {
		content, err := readOptionFile("password_file", path)
		if err != nil {
			return nil, err
		}
		configured.password = strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
		configured.fix = "Check the remote's user, and the password in " + path + "."
		if configured.password == "" || strings.Contains(configured.password, "\n") {
			return nil, fault.New(fault.Transient, "password_file "+path+" does not hold exactly one line", "Write only the password to it.")
		}
	}
	if configured.user == "" && configured.password == "" {
		return nil, nil
	}
	return configured, nil
}

// logins yields what to try, in order. A login of the config is the last, so that no account gets locked.
func (t *loginTransport) logins(target *url.URL) iter.Seq2[*login, error] {
	return func(yield func(*login, error) bool) {
		if t.source.PrefersStored && t.storedLogins(target, "", yield) {
			return
		}
		user := ""
		switch {
		case !t.isOrigin(target):
		case t.source.Secrets.App.Covers(serverOf(target)):
			t.appLogins(target, yield)
			return
		case t.configured != nil:
			if !yield(t.configured, nil) || t.configured.password != "" {
				return
			}
			user = t.configured.user // no token, then, but a name to look up
		}
		if !t.source.PrefersStored {
			t.storedLogins(target, user, yield)
		}
	}
}

// storedLogins yields that of .netrc and then that of git's credential helpers, and reports whether there was any.
func (t *loginTransport) storedLogins(target *url.URL, user string, yield func(*login, error) bool) (isAny bool) {
	if t.source.Guest {
		return false
	}
	repository := repositoryOf(target)
	if t.isForLFS {
		repository = t.origin
	}
	for _, find := range []func(*url.URL, string) *login{netrcLogin, helperLogin} {
		if stored := find(repository, user); stored != nil {
			t.secrets.addLong(stored.user) // AWS puts a session's token there
			if isAny = true; !yield(stored, nil) {
				break
			}
		}
	}
	return isAny
}

// netrcLogin returns what .netrc has for a repository, or nil. An empty user matches any.
func netrcLogin(repository *url.URL, user string) *login {
	path := cmp.Or(os.Getenv("NETRC"), filepath.Join(os.Getenv("HOME"), ".netrc"))
	netrc, _ := os.ReadFile(path) // most users have none
	found, ok := findInNetrc(string(netrc), repository.Hostname(), user)
	if !ok {
		return nil
	}
	found.fix = fmt.Sprintf("Check the login for %s in %s.", repository.Hostname(), path)
	return &found
}

// helperLogin is netrcLogin for git's credential helpers.
func helperLogin(repository *url.URL, user string) *login {
	asked := *repository
	if user != "" {
		asked.User = url.User(user)
	}
	// The helper is never told of a rejection, on which it would erase what it has stored.
	cmd := gitCommand("credential", "fill")
	cmd.Stdin = strings.NewReader("url=" + asked.String() + "\n\n")
	cmd.WaitDelay = 100 * time.Millisecond // a helper may leave a cache daemon behind
	output, _ := cmd.Output()              // it fails if no helper has an answer
	found := &login{fix: "Check what git's credential helper has for " + repository.Host + "."}
	for line := range strings.SplitSeq(string(output), "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "username":
			found.user = value
		case "password":
			found.password = value
		}
	}
	if found.secret() == "" {
		return nil
	}
	return found
}
