package launch

import (
	"os"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gitsnap/internal/process"
)

// inherited is all of its starter's environment that takes effect in the daemon: what
// decides how remotes are reached. A stray GIT_DIR or LD_LIBRARY_PATH would break git and ssh.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "XDG_RUNTIME_DIR",
	"SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND", "KRB5CCNAME",
	"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ASKPASS", "NETRC",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_SSL_CERT", "GIT_SSL_KEY", "GIT_SSL_VERSION", "GIT_SSL_NO_VERIFY",
	"GIT_PROXY_SSL_CAINFO", "GIT_PROXY_SSL_CERT", "GIT_PROXY_SSL_KEY", "GIT_HTTP_USER_AGENT",
}

// inheritedIfEmpty matches more such variables, of which an empty one means something too.
var inheritedIfEmpty = regexp.MustCompile(`^((?i:(https?|all|no)_proxy)|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+))$`)

func daemonEnvironment() []string {
	// Of two values for one name, the later counts.
	env := []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		env = append(env, "HOME="+account.HomeDir)
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value != "" && slices.Contains(inherited, name) || inheritedIfEmpty.MatchString(name) {
			env = append(env, variable)
		} else {
			env = append(env, process.Withhold(variable)) // for gitsnap_pass_env, which a reload may change
		}
	}
	return env
}
