package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"gitsnap/internal/config"
)

// passphraseVariable carries a key's passphrase from a worker, through ssh, to AnswerAskpass.
const passphraseVariable = "GITSNAP_ASKPASS"

// connectSSH runs the system's client, so that its config, agent and host keys apply as they do for git.
func connectSSH(source config.Source) (session, error) {
	program := []string{"ssh"}
	if command := os.Getenv("GIT_SSH_COMMAND"); command != "" {
		program = []string{"/bin/sh", "-c", command + ` "$@"`, "ssh"}
	} else if _, err := exec.LookPath("ssh"); err != nil {
		return nil, &Failure{Transient, "the ssh program is not on the master's PATH", "Install the OpenSSH client."}
	}
	options := append(knownHostsOptions(),
		"StrictHostKeyChecking=yes", "ClearAllForwardings=yes", "RequestTTY=no", "ServerAliveInterval=15",
		"LogLevel=ERROR", // or a server's banner would bury the cause of a failure
	)
	if source.PrivateKey != "" {
		key, err := findKey(source.PrivateKey)
		if err != nil {
			return nil, err
		}
		options = append(options, "IdentitiesOnly=yes", "IdentityFile="+quoteSSHPath(key))
	}
	env := os.Environ()
	if source.Secrets.Passphrase == "" {
		options = append(options, "BatchMode=yes")
	} else {
		options = append(options, "PreferredAuthentications=publickey", "NumberOfPasswordPrompts=1")
		// DISPLAY makes OpenSSH before 8.4 use the askpass program.
		env = append(env, fmt.Sprintf("SSH_ASKPASS=/proc/%d/exe", os.Getpid()), "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:none",
			passphraseVariable+"="+source.Secrets.Passphrase)
	}

	args := program[1:]
	for _, option := range options {
		args = append(args, "-o", option)
	}
	if source.Address.Port != "" {
		args = append(args, "-p", source.Address.Port)
	}
	cmd := exec.Command(program[0], append(args, "--", source.Address.Host, "git-upload-pack "+quoteShell(source.Address.Path))...)
	cmd.Env = env
	return startPipe(cmd, diagnoseSSH)
}

// knownHostsOptions adds $HOME's known_hosts, which stock gitfs reads, where
// $HOME is not the account's home, which is where ssh looks.
func knownHostsOptions() []string {
	home := os.Getenv("HOME")
	if account, err := user.LookupId(fmt.Sprint(os.Getuid())); home == "" || err == nil && account.HomeDir == filepath.Clean(home) {
		return nil
	}
	path := filepath.Join(home, ".ssh", "known_hosts")
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	return []string{"UserKnownHostsFile=" + quoteSSHPath(path) + " ~/.ssh/known_hosts"}
}

// findKey exists because ssh passes over an unreadable key and reports only a denied login.
func findKey(path string) (string, error) {
	if inHome, found := strings.CutPrefix(path, "~/"); found {
		path = filepath.Join(os.Getenv("HOME"), inHome)
	}
	file, err := os.Open(path)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return "", &Failure{Transient, fmt.Sprintf("cannot read privkey %s (%v)", path, unreadable.Err),
			"Check the path, and that the master's user may read the file."}
	}
	return path, errors.Join(err, file.Close())
}

var sshPathEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`)

func quoteSSHPath(path string) string { return `"` + sshPathEscaper.Replace(path) + `"` }

func quoteShell(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func diagnoseSSH(stderr string) error {
	const asUser = "as the master's user"
	says := func(text string) bool { return strings.Contains(stderr, text) }
	switch {
	case says("REMOTE HOST IDENTIFICATION HAS CHANGED"):
		return &Failure{Transient, "the server's ssh host key has changed",
			"If that is expected, replace its line in ~/.ssh/known_hosts " + asUser + "."}
	case says("Host key verification failed"):
		return &Failure{Transient, "the server's ssh host key is not known",
			"Check the output of ssh-keyscan and add it to ~/.ssh/known_hosts " + asUser + "."}
	case says("UNPROTECTED PRIVATE KEY FILE"):
		return &Failure{Transient, "ssh refuses a privkey that other users can read", "Run chmod 600 on it."}
	case says("Permission denied ("), says("Too many authentication failures"):
		return &Failure{Rejected, "authentication failed (" + stderr + ")",
			"Check privkey and passphrase, and that the server has the public key."}
	case says("ssh: "), says("Connection closed"), says("Connection reset"):
		return &Failure{Transient, "cannot reach the server (" + stderr + ")", fixNetwork}
	}
	return &Failure{Transient, stderr, fixURL}
}

// AnswerAskpass reports whether ssh started this process to ask for a
// passphrase, and if so answers. No other prompt gets the passphrase.
func AnswerAskpass(args []string) bool {
	passphrase := os.Getenv(passphraseVariable)
	if passphrase != "" && len(args) == 1 && strings.HasPrefix(args[0], "Enter passphrase for key") {
		fmt.Println(passphrase)
	}
	return passphrase != ""
}
