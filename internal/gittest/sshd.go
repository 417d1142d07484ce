package gittest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// SSHServer is OpenSSH's sshd on loopback, for the current user.
type SSHServer struct {
	User, Port string
	// KnownHost is its line for a known_hosts file.
	KnownHost string

	t   testing.TB
	dir string
}

// NewSSHServer serves until the test ends, with these lines of sshd_config.
func NewSSHServer(t testing.TB, hostKey *Key, settings ...string) *SSHServer {
	t.Helper()
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		sshd = "/usr/sbin/sshd"
	}
	if os.Geteuid() == 0 {
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}
	account, err := user.Current()
	require.NoError(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	s := &SSHServer{User: account.Username, Port: fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), t: t, dir: t.TempDir()}
	s.KnownHost = fmt.Sprintf("[127.0.0.1]:%s %s", s.Port, hostKey.Public())
	// Of two values the first counts. HOME keeps the user's own start-up files out.
	settings = append(settings, "HostKey "+hostKey.Path(), "AuthorizedKeysFile "+s.file("keys"), "SetEnv HOME="+s.dir,
		"KexAlgorithms curve25519-sha256", "StrictModes no", "UsePAM no", "PermitUserRC no", "PasswordAuthentication no", "KbdInteractiveAuthentication no")
	require.NoError(t, os.WriteFile(s.file("config"), []byte(strings.Join(settings, "\n")+"\n"), 0o600))
	require.NoError(t, os.WriteFile(s.file("keys"), nil, 0o600))

	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			socket, _ := conn.File()
			cmd := exec.CommandContext(t.Context(), sshd, "-i", "-f", s.file("config"), "-E", os.DevNull)
			cmd.Env, cmd.Stdin, cmd.Stdout = gitEnv, socket, socket
			serving.Go(func() { _, _, _ = cmd.Run(), socket.Close(), conn.Close() })
		}
	})
	return s
}

func (s *SSHServer) file(name string) string { return filepath.Join(s.dir, name) }

// Authorize lets a key in, with any options of an authorized_keys line.
func (s *SSHServer) Authorize(key *Key, options ...string) {
	keys, err := os.OpenFile(s.file("keys"), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(s.t, err)
	defer keys.Close()
	_, err = fmt.Fprint(keys, strings.Join(options, ","), " ", key.Public())
	require.NoError(s.t, err)
}

// DeployKey lets a key read just one repository, and answers for any other as a forge does.
func (s *SSHServer) DeployKey(key *Key, repo *Repo) {
	s.Authorize(key, fmt.Sprintf(
		`command="case $SSH_ORIGINAL_COMMAND in *%[1]s?) git-upload-pack %[1]s;; *) echo Repository not found. >&2; exit 1;; esac"`, repo.Path))
}

// URL is that of a repository on this server.
func (s *SSHServer) URL(repo *Repo) string {
	return fmt.Sprintf("ssh://%s@127.0.0.1:%s%s", s.User, s.Port, repo.Path)
}
