package transport

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// passphraseVariable tells AnswerAskpass, through ssh, where a worker keeps a key's passphrase. ps can show an environment.
const passphraseVariable = "GITSNAP_ASKPASS"

func connectSSH(source config.Source, git gitConfig) (session, error) {
	cmd, err := sshCommand(source, git, uploadPack+" "+config.QuoteShell(source.Address.Path))
	if err != nil {
		return nil, err
	}
	return &pipeSession{cmd: cmd, diagnose: diagnoseSSH, leavesTraces: true}, nil
}

// sshCommand runs the system's client, so that its config, agent and host keys apply as they do for git.
func sshCommand(source config.Source, git gitConfig, remoteCommand string) (*exec.Cmd, error) {
	options := []string{
		"StrictHostKeyChecking=yes", "ClearAllForwardings=yes", "RequestTTY=no", "ServerAliveInterval=15", "SendEnv=GIT_PROTOCOL",
		"LogLevel=ERROR", // or a server's banner would bury the cause of a failure
	}
	env := os.Environ()
	if source.Secrets.Passphrase == "" {
		options = append(options, "BatchMode=yes")
	} else {
		options = append(options, "PreferredAuthentications=publickey", "NumberOfPasswordPrompts=1")
		passphraseFile, err := memoryFile(source.Secrets.Passphrase)
		if err != nil {
			return nil, err
		}
		// DISPLAY makes OpenSSH before 8.4 use the askpass program.
		env = append(env, fmt.Sprintf("SSH_ASKPASS=/proc/%d/exe", os.Getpid()), "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:none",
			passphraseVariable+"="+passphraseFile)
	}
	homes := sshHomes()
	if knownHosts := filesIn(homes[1:], "known_hosts"); len(knownHosts) > 0 {
		options = append(options, "UserKnownHostsFile="+quoteSSHPath(knownHosts[0])+" ~/.ssh/known_hosts")
	}
	args, err := sshProgram(git, options, filesIn(homes, "config"))
	if err != nil {
		return nil, err
	}
	if source.PrivateKey != "" {
		key, err := usableKey(source.PrivateKey)
		if err != nil {
			return nil, err
		}
		options = append(options, "IdentitiesOnly=yes", "IdentityFile="+quoteSSHPath(key))
	}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	if source.Address.Port != "" {
		args = append(args, "-p", source.Address.Port)
	}
	cmd := exec.Command(args[0], append(args[1:], "--", source.Address.Host, remoteCommand)...)
	cmd.Env = env
	return cmd, nil
}

// sshProgram returns the start of the command line.
func sshProgram(git gitConfig, options, userConfigs []string) ([]string, error) {
	if command := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), git["core.sshcommand"]); command != "" {
		return []string{"/bin/sh", "-c", command + ` "$@"`, "ssh"}, nil
	}
	if program := os.Getenv("GIT_SSH"); program != "" {
		return []string{program}, nil
	}
	if _, err := exec.LookPath("ssh"); err != nil {
		return nil, fault.New(fault.Transient, "the ssh program is not on the master's PATH", "Install the OpenSSH client.")
	}
	if len(userConfigs) == 0 {
		return []string{"ssh"}, nil
	}
	// ssh hands a jump host's ssh its config file but not its options, so they go first in one.
	lines := slices.Clone(options)
	for _, path := range append(userConfigs, "/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config") {
		lines = append(lines, `Include "`+path+`"`)
	}
	path, err := memoryFile(strings.Join(lines, "\n") + "\n")
	return []string{"ssh", "-F", path}, err
}

// sshHomes returns the account's home, where ssh looks, and then $HOME if that is another, where stock gitfs does.
func sshHomes() []string {
	homes := []string{""}
	if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		homes[0] = account.HomeDir
	}
	if home := os.Getenv("HOME"); home != "" && filepath.Clean(home) != homes[0] {
		homes = append(homes, home)
	}
	return homes
}

func filesIn(homes []string, name string) (paths []string) {
	for _, home := range homes {
		if path := filepath.Join(home, ".ssh", name); home != "" && exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// usableKey reads the key because ssh passes over an unreadable one, and reports only a denied login.
// pygit2 takes a key that others may read, that has CRLFs or that lacks its last newline; ssh gets a clean copy of those.
func usableKey(path string) (string, error) {
	key, err := readOptionFile("privkey", path)
	if err != nil {
		return "", err
	}
	clean := strings.TrimSpace(strings.ReplaceAll(string(key), "\r", "")) + "\n"
	if info, err := os.Stat(config.ExpandHome(path)); err == nil && info.Mode().Perm()&0o077 != 0 || clean != string(key) {
		if copied, err := memoryFile(clean); err == nil && !exists(config.ExpandHome(path)+"-cert.pub") {
			return copied, nil
		}
	}
	return config.ExpandHome(path), nil
}

var sshPathEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`)

func quoteSSHPath(path string) string { return `"` + sshPathEscaper.Replace(path) + `"` }

func diagnoseSSH(stderr string) error {
	const asUser = "as the master's user"
	says := func(text string) bool { return strings.Contains(stderr, text) }
	switch {
	case says("REMOTE HOST IDENTIFICATION HAS CHANGED"):
		return fault.New(fault.Transient, "the server's ssh host key has changed",
			"If that is expected, replace its line in ~/.ssh/known_hosts "+asUser+".")
	case says("Host key verification failed"):
		return fault.New(fault.Transient, "the server's ssh host key is not known",
			"Check the output of ssh-keyscan and add it to ~/.ssh/known_hosts "+asUser+".")
	case says("UNPROTECTED PRIVATE KEY FILE"):
		return fault.New(fault.Transient, "ssh refuses a privkey that other users can read", "Run chmod 600 on it.")
	case says("Permission denied ("), says("Too many authentication failures"):
		return badLogin(stderr, "Check privkey and passphrase, and that the server has the public key.")
	case says("ssh: "), says("Connection closed"), says("Connection reset"):
		return fault.New(fault.Transient, "cannot reach the server ("+stderr+")", FixNetwork)
	}
	return fault.New(fault.Transient, stderr, fixURL)
}

// AnswerAskpass reports whether ssh started this process to ask for a
// passphrase, and if so answers. No other prompt gets the passphrase.
func AnswerAskpass(args []string) bool {
	path := os.Getenv(passphraseVariable)
	if path != "" && len(args) == 1 && strings.HasPrefix(args[0], "Enter passphrase for key") {
		passphrase, _ := os.ReadFile(path) // ssh then reports a failed login
		fmt.Println(string(passphrase))
	}
	return path != ""
}
