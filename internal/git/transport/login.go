package transport

import (
	"cmp"
	"fmt"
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
	// fix says where to correct it.
	fix string
}

const loginOptions = "the remote's user and password (gitfs_user and gitfs_password, or their git_pillar_ twins)."

// configuredLogin returns nil if the config has none.
func configuredLogin(source config.Source) (*login, error) {
	configured := &login{cmp.Or(source.User, source.Secrets.Token), source.Secrets.Password, "Check " + loginOptions}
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

// storedLogin returns what .netrc or else a credential helper has for a repository, or nil.
func storedLogin(repository *url.URL, user string) *login {
	path := cmp.Or(os.Getenv("NETRC"), filepath.Join(os.Getenv("HOME"), ".netrc"))
	netrc, _ := os.ReadFile(path) // most users have none
	if found, ok := findInNetrc(string(netrc), repository.Hostname(), user); ok {
		found.fix = fmt.Sprintf("Check the login for %s in %s.", repository.Hostname(), path)
		return &found
	}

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
	if found.password == "" {
		return nil
	}
	return found
}
