package transport_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"gitsnap/internal/config"
	"gitsnap/internal/git/transport"
	"gitsnap/internal/gittest"
	"gitsnap/internal/store"
)

// ssh starts this program to ask for a passphrase.
func init() {
	if transport.AnswerAskpass(os.Args[1:]) {
		os.Exit(0)
	}
}

// wireSetup is a way to one repository. Its texts may hold the {names} of wireSite.
type wireSetup struct {
	name string
	// url is {ssh} by default, and privkey is {key} unless it is "none".
	url, privkey, options string
	sshd                  []string
	hasRSAHost            bool
	sshConfig, gitconfig  string
	// knownHosts replaces the server's own line.
	knownHosts string
	env        map[string]string
	// before is a shell command.
	before string

	isVersion0 bool
	// refusal holds parts of gitsnap's error, if it is to fail.
	refusal []string
	// differs says why git's verdict is the other one.
	differs string
}

const (
	checksHostKeys = "gitsnap never takes an unknown host key"
	ownLogin       = "git has no privkey, and logs in for the other repository"
	legacy         = "legacy_crypto: true"
	byJumpHost     = "Host forge\n HostName 127.0.0.1\n Port {port}\n ProxyJump gate\nHost gate\n HostName 127.0.0.1\n Port {gate}\n"
)

var wireSetups = []wireSetup{
	{name: "path", url: "{repo}"},
	{name: "path without .git", url: "{dir}/repo"},
	{name: "file URL", url: "file://{repo}"},
	{name: "work tree", url: "{home}/work", before: "git clone -q --mirror {repo} work/.git && git -C work config core.bare false"},
	{name: "no repository", url: "{home}", refusal: []string{"does not appear to be a git repository"}},
	{name: "git://", url: "{git}"},
	{name: "git:// in version 0", url: "{git}", gitconfig: "[protocol]\nversion = 0", isVersion0: true},
	{name: "git:// without the repository", url: "{git}x", refusal: []string{"not exported"}},
	{name: "http", url: "{http}"},
	{name: "http with only version 0", url: "{http 0}", isVersion0: true},
	{name: "http with only version 2", url: "{http 2}"},
	{name: "http in version 0", url: "{http}", gitconfig: "[protocol]\nversion = 0", isVersion0: true},
	{name: "ssh"},
	{name: "ssh with only version 0", sshd: []string{"SetEnv HOME={home} GIT_PROTOCOL="}, isVersion0: true},
	{name: "ssh with only version 1", sshd: []string{"SetEnv HOME={home} GIT_PROTOCOL=version=1"}, isVersion0: true},

	{name: "only an ssh-rsa host key", sshd: oldHostKey, hasRSAHost: true, refusal: []string{"Their offer: ssh-rsa", legacy}},
	{name: "only an ssh-rsa host key, allowed", sshd: oldHostKey, hasRSAHost: true, options: legacy, differs: "git has no such option"},
	{name: "only an ssh-rsa host key, allowed in ssh's config", sshd: oldHostKey, hasRSAHost: true, sshConfig: "HostKeyAlgorithms +ssh-rsa"},
	{name: "only an old key exchange", sshd: oldCiphers, refusal: []string{"Their offer: diffie-hellman-group14-sha1", legacy}},
	{name: "only an old key exchange and cipher, allowed", sshd: oldCiphers, options: legacy, differs: "git has no such option"},
	{name: "the option keeps what ssh's config allows", sshd: []string{"Ciphers aes128-ctr", "MACs hmac-md5-96"}, sshConfig: "MACs +hmac-md5-96", options: legacy},
	{name: "nothing in common", sshd: []string{"Ciphers aes128-ctr", "MACs hmac-md5-96"}, options: legacy, refusal: []string{"hmac-md5-96", "in ssh's config"}},
	{name: "a quiet config", sshConfig: "LogLevel QUIET", privkey: "{stranger}", refusal: []string{"authentication failed"}},
	{name: "nobody listens", url: "ssh://127.0.0.1:1/a.git", refusal: []string{"cannot reach the server", "Connection refused"}},
	{name: "a proxy that hangs up", sshConfig: "ProxyCommand sh -c 'echo no way out >&2'", refusal: []string{"no way out"}},
	{name: "a typo in ssh's config", sshConfig: "Prot 22", refusal: []string{"Bad configuration option: prot", "Correct"}},
	{name: "the key of another repository", privkey: "{other}", refusal: []string{"Repository not found."}},

	{name: "a shared connection", sshConfig: shared, before: share, differs: ownLogin},
	{name: "a shared connection in sshCommand", gitconfig: sshCommand("ssh -o ControlPath={socket}"), sshConfig: shared, before: share, differs: ownLogin},
	{name: "another key in sshCommand", gitconfig: sshCommand("ssh -i {other}")},
	{name: "another key in GIT_SSH_COMMAND", env: map[string]string{"GIT_SSH_COMMAND": "A=b '{real ssh}' -F /dev/null -o UserKnownHostsFile={home}/.ssh/known_hosts -i {other}"}, differs: ownLogin},
	{name: "another key in ssh's config", sshConfig: "IdentityFile {other}"},
	{name: "another key in ssh's config and the agent", sshConfig: "IdentityFile {other}", before: "ssh-add -q {other}", differs: ownLogin},
	{name: "an old .pub", privkey: "{home}/id", before: "cp {key} id; cp {other}.pub id.pub", differs: "ssh offers the .pub"},
	{name: "an old .pub and a passphrase", privkey: "{home}/id", options: "passphrase: sesame", before: locked + "; cp {other}.pub id.pub", differs: "git has no passphrase"},
	{name: "a locked privkey that the agent holds", privkey: "{home}/id", before: locked + "; ssh-add -q {key}"},
	{name: "a .pub as privkey, for the agent", privkey: "{key}.pub", before: "ssh-add -q {other} {key}"},
	{name: "a certificate", privkey: "{home}/id", sshd: []string{"TrustedUserCAKeys {other}.pub"}, before: "cp {stranger} id; cp {stranger}.pub id.pub; ssh-keygen -q -s {other} -I id -n {user} id"},
	{name: "the agent alone", privkey: "none", before: "ssh-add -q {key}"},
	{name: "ssh's config alone", url: "forge:{repo}", privkey: "none", sshConfig: "Host forge\n HostName 127.0.0.1\n Port {port}\n IdentityFile {key}"},
	{name: "a jump host that takes the agent's key", url: "forge:{repo}", sshConfig: byJumpHost, before: "ssh-add -q {stranger}"},
	{name: "a GIT_SSH that takes options", env: map[string]string{"GIT_SSH": "{wrapper}"}},
	{name: "a GIT_SSH that takes none", url: "forge:{repo}", privkey: "none", env: map[string]string{"GIT_SSH": "{simple}"}, isVersion0: true},

	{name: "an unknown host", knownHosts: "#", refusal: []string{"host key is not known", "[127.0.0.1]:{port}", "{home}/.ssh/known_hosts"}},
	{name: "an unknown host, unchecked", knownHosts: "#", sshConfig: unchecked, refusal: []string{"{home}/.ssh/known_hosts"}, differs: checksHostKeys},
	{name: "a known host, unchecked", sshConfig: unchecked},
	{name: "a known host, and no file in sshCommand", sshConfig: unchecked, gitconfig: sshCommand("ssh -o UserKnownHostsFile=/dev/null")},
	{name: "a changed host key", knownHosts: "[127.0.0.1]:{port} {other line}", refusal: []string{"has changed", "{home}/.ssh/known_hosts:1"}},
	{name: "a revoked host key", before: "sed -i 's/^/@revoked /' .ssh/known_hosts", refusal: []string{"is revoked"}},
	{name: "another file of hosts", sshConfig: "UserKnownHostsFile {home}/hosts", before: "cp .ssh/known_hosts hosts; : > .ssh/known_hosts"},
	{name: "another file of hosts that lacks it", sshConfig: "UserKnownHostsFile {home}/hosts", refusal: []string{"add it to {home}/hosts "}},
	{name: "a global file of hosts", sshConfig: "GlobalKnownHostsFile {home}/hosts", before: "mv .ssh/known_hosts hosts"},
	{name: "an alias for the host key", sshConfig: "HostKeyAlias forge", refusal: []string{"is known for forge"}},
}

var (
	oldHostKey = []string{"HostKeyAlgorithms ssh-rsa"}
	oldCiphers = []string{"KexAlgorithms diffie-hellman-group14-sha1", "Ciphers aes128-cbc"}
)

const (
	unchecked = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nGlobalKnownHostsFile /dev/null"
	shared    = "ControlMaster auto\nControlPath {socket}\nControlPersist 60"
	share     = "ssh -F .ssh/config -o UserKnownHostsFile=.ssh/known_hosts -i {other} -p {port} -fN 127.0.0.1 >/dev/null 2>&1"
	locked    = "cp {key} id; ssh-keygen -q -p -a 1 -N sesame -f id"
)

func sshCommand(command string) string { return "[core]\nsshCommand = " + command }

// wireSite is what all setups share. key reads only repo, other only another, and stranger only passes the gate.
type wireSite struct {
	repo, otherRepo           *gittest.Repo
	key, other, stranger, rsa *gittest.Key
	hostKey                   *gittest.Key
	gate                      *gittest.SSHServer
	names                     map[string]string
}

func newWireSite(t *testing.T) *wireSite {
	s := &wireSite{
		repo: gittest.NewRepo(t, files{"f": "1"}), otherRepo: gittest.NewRepo(t, nil), hostKey: gittest.NewSSHKey(t),
		key: gittest.NewSSHKey(t), other: gittest.NewSSHKey(t), stranger: gittest.NewSSHKey(t), rsa: gittest.NewSSHKey(t, "-t", "rsa", "-b", "2048"),
	}
	s.repo.Commit("topic/a", files{"f": "2"})
	s.repo.Git("tag", "-a", "-m", "v1", "v1", "master")
	s.repo.Git("update-ref", "refs/pull/1/head", "master")
	s.gate = gittest.NewSSHServer(t, s.hostKey)
	s.gate.Authorize(s.stranger)
	serve := func(middleware gittest.Middleware) string {
		server := s.repo.Serve(httptest.NewServer)
		server.Use(middleware)
		return server.URL
	}
	program, err := exec.LookPath("ssh")
	require.NoError(t, err)
	s.names = map[string]string{
		"repo": s.repo.Path, "dir": filepath.Dir(s.repo.Path), "git": s.repo.ServeGit(), "gate": s.gate.Port, "user": s.gate.User,
		"http": serve(nil), "http 0": serve(gittest.Version0(nil)), "http 2": serve(gittest.Version2),
		"key": s.key.Path(), "other": s.other.Path(), "other line": s.other.Public(), "stranger": s.stranger.Path(),
		"real ssh": program, "wrapper": gittest.Script(t, "wrapper", `exec ssh "$@"`),
		"simple": gittest.Script(t, "simple", `[ $# = 2 ] && GIT_PROTOCOL= exec sh -c "$2"`),
		// ssh looks in the account's home, which is no test's to write. So git's is told what gitsnap's does by itself.
		"git's ssh": gittest.Script(t, "ssh", `exec `+program+` -F "$HOME/account" ${PRIVKEY:+-i "$PRIVKEY" -o IdentitiesOnly=yes} "$@"`),
	}
	return s
}

func TestSSHAndOtherWaysWorkAsInGit(t *testing.T) {
	site := newWireSite(t)
	for _, setup := range wireSetups {
		t.Run(setup.name, func(t *testing.T) {
			fill := site.prepare(t, setup)
			url, privkey := fill(cmp.Or(setup.url, "{ssh}")), strings.TrimPrefix(fill(cmp.Or(setup.privkey, "{key}")), "none")

			git := exec.Command("git", "ls-remote", "--symref", url, "HEAD", "refs/heads/*", "refs/tags/v1")
			git.Dir, git.Env = "/", append(os.Environ(), "PRIVKEY="+privkey, "PATH="+filepath.Dir(fill("{git's ssh}"))+":"+os.Getenv("PATH"))
			var byGit, gitSaid strings.Builder
			git.Stdout, git.Stderr = &byGit, &gitSaid
			require.NoError(t, git.Start())
			listed, isVersion0, err := fetchAll(t, fmt.Sprintf("gitfs_remotes: [%q: [privkey: %q, %s]]", url, privkey, setup.options))
			gitErr := git.Wait()

			assert.Equal(t, setup.differs == "", (err == nil) == (gitErr == nil), "git: %s\ngitsnap: %v", &gitSaid, err)
			if setup.refusal != nil {
				for _, part := range setup.refusal {
					require.ErrorContains(t, err, fill(part))
				}
				assert.NotContains(t, err.Error(), "legal notice")
				return
			}
			require.NoError(t, err)
			assert.Equal(t, setup.isVersion0, isVersion0)
			if gitErr == nil {
				assert.Equal(t, byGit.String(), listed)
			}
		})
	}
}

// prepare starts the setup's sshd and agent and writes its home directory. fill replaces the {names}.
func (s *wireSite) prepare(t *testing.T, setup wireSetup) (fill func(string) string) {
	home := gittest.Home(t, nil)
	sockets, err := os.MkdirTemp("/tmp", "ssh") // t.TempDir is too long for one
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = exec.Command("ssh", "-F", os.DevNull, "-S", sockets+"/shared", "-O", "exit", "127.0.0.1").Run() // if there is one
		_ = os.RemoveAll(sockets)
	})
	names := maps.Clone(s.names)
	names["home"], names["socket"] = home, sockets+"/shared"
	fill = func(text string) string {
		for name, value := range names {
			text = strings.ReplaceAll(text, "{"+name+"}", value)
		}
		return text
	}

	hostKey := s.hostKey
	if setup.hasRSAHost {
		hostKey = s.rsa
	}
	banner := gittest.FileWith(t, strings.Repeat("A long legal notice, which must not bury an error.\n", 200))
	server := gittest.NewSSHServer(t, hostKey, fill(strings.Join(setup.sshd, "\n")), "AcceptEnv GIT_PROTOCOL", "Banner "+banner)
	server.DeployKey(s.key, s.repo)
	server.DeployKey(s.other, s.otherRepo)
	names["port"], names["ssh"] = server.Port, server.URL(s.repo)

	require.NoError(t, os.Mkdir(home+"/.ssh", 0o700))
	for name, content := range map[string]string{
		".gitconfig": setup.gitconfig, ".ssh/config": setup.sshConfig, ".ssh/known_hosts": cmp.Or(setup.knownHosts, server.KnownHost+s.gate.KnownHost),
		"account": "Include {home}/.ssh/config\nUserKnownHostsFile {home}/.ssh/known_hosts\nBatchMode yes\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), []byte(fill(content)+"\n"), 0o600))
	}
	t.Setenv("SSH_AUTH_SOCK", sockets+"/agent")
	if strings.Contains(setup.before, "ssh-add") {
		agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", sockets+"/agent")
		require.NoError(t, agent.Start())
		t.Cleanup(func() { _ = agent.Wait() })
		gittest.Eventually(t, "the agent", func() bool { return exec.Command("ssh-add", "-D").Run() == nil })
	}
	before := exec.Command("sh", "-ec", fill(setup.before))
	before.Dir = home
	said, err := before.CombinedOutput()
	require.NoError(t, err, "%s", said)
	for name, value := range setup.env {
		t.Setenv(name, fill(value))
	}
	return fill
}

// fetchAll asks for the pack of all refs, and returns them as git ls-remote prints them.
func fetchAll(t *testing.T, options string) (listed string, isVersion0 bool, err error) {
	parsed := config.Parse(gittest.Options(t, "%s", options))
	require.NoError(t, parsed.FileserverErr)
	source, client := parsed.Fileserver.Remotes[0].Source, transport.NewClient()
	conn, err := client.Connect(source)
	if err != nil {
		return "", false, client.Scrub(err)
	}
	defer conn.HangUp()
	listing, err := conn.List(source.Refspecs)
	require.NoError(t, err)
	listed = fmt.Sprintf("ref: %s\tHEAD\n%s\tHEAD\n", listing.Head, listing.Refs[listing.Head])
	var ids []store.ID
	for _, name := range slices.Sorted(maps.Keys(listing.Refs)) {
		listed, ids = fmt.Sprintf("%s%s\t%s\n", listed, listing.Refs[name], name), append(ids, listing.Refs[name])
	}
	stream, err := conn.Pack(transport.Want{IDs: ids})
	require.NoError(t, err)
	pack, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.Equal(t, "PACK\x00\x00\x00\x02\x00\x00\x00\x07", string(pack[:12]), "two commits, trees and files, and a tag")
	return listed, !conn.TakesAnyCommit(), nil
}

// sshd cannot be made to offer only ssh-rsa for logins, as those before 7.2 do.
func TestAnOldServerGetsAnRSALoginOnlyWithTheOption(t *testing.T) {
	key := gittest.NewSSHKey(t, "-t", "rsa", "-b", "1024")
	signer, err := ssh.ParsePrivateKey([]byte(gittest.Content(t, key.Path())))
	require.NoError(t, err)
	server := &ssh.ServerConfig{
		PublicKeyAuthAlgorithms: []string{ssh.KeyAlgoRSA},
		PublicKeyCallback:       func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil },
	}
	server.AddHostKey(signer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, channels, _, err := ssh.NewServerConn(conn, server); err == nil {
				_ = (<-channels).Reject(ssh.Prohibited, "logged in")
			}
			_ = conn.Close()
		}
	}()
	gittest.Home(t, files{".ssh/known_hosts": "* " + key.Public()})

	for option, want := range map[string]string{"": "RSA key only with " + legacy, legacy: "logged in"} {
		_, _, err := fetchAll(t, fmt.Sprintf("gitfs_remotes: ['ssh://%s/a.git': [privkey: %q, %s]]", listener.Addr(), key.Path(), option))
		assert.ErrorContains(t, err, want)
	}
}
