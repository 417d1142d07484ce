package launch

import (
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// inherited is all that the daemon keeps of its starter's environment: what
// decides how remotes are reached. A stray GIT_DIR or LD_LIBRARY_PATH would break git and ssh.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR",
	"SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "KRB5CCNAME",
	"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ASKPASS", "NETRC",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CERT", "GIT_SSL_KEY",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
}

func daemonEnvironment() []string {
	// Of two values for one name, the later counts.
	env := []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		env = append(env, "HOME="+account.HomeDir)
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value != "" && slices.Contains(inherited, name) {
			env = append(env, variable)
		}
	}
	return env
}
