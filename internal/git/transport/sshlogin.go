package transport

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/ssh"

	"gitsnap/internal/config"
)

// passphraseVariable tells AnswerAskpass, through ssh, where a worker keeps a key's passphrase. ps can show an environment.
const passphraseVariable = "GITSNAP_ASKPASS"

// sshLogin is how ssh learns of a source's key and passphrase.
type sshLogin struct {
	keyOptions, promptOptions, env []string
}

func newSSHLogin(source config.Source) (login sshLogin, err error) {
	login.promptOptions = []string{"BatchMode=yes"}
	if source.Secrets.Passphrase != "" {
		passphraseFile, err := memoryFile(source.Secrets.Passphrase)
		if err != nil {
			return login, err
		}
		login.promptOptions = []string{"PreferredAuthentications=publickey", "NumberOfPasswordPrompts=1"}
		// DISPLAY makes OpenSSH before 8.4 use the askpass program.
		login.env = []string{
			fmt.Sprintf("SSH_ASKPASS=/proc/%d/exe", os.Getpid()), "SSH_ASKPASS_REQUIRE=force", "DISPLAY=:none", passphraseVariable + "=" + passphraseFile,
		}
	}
	if source.PrivateKey != "" {
		login.keyOptions, err = keyOptions(source)
	}
	return login, err
}

// keyOptions makes privkey the first key that the server sees, since a forge takes any deploy key and only then refuses the
// repository. It reads the key because ssh passes over an unreadable one, and reports only a denied login.
func keyOptions(source config.Source) ([]string, error) {
	key, err := readOptionFile("privkey", source.PrivateKey)
	if err != nil {
		return nil, err
	}
	// A shared connection has the login of whoever opened it.
	options := []string{"IdentitiesOnly=yes", "ControlPath=none"}
	path, clean := config.ExpandHome(source.PrivateKey), strings.TrimSpace(strings.ReplaceAll(string(key), "\r", ""))+"\n"
	public, isLocked := inspectKey(clean)
	standsAlone := public != nil && !isLocked || source.Secrets.Passphrase != "" && strings.Contains(clean, "PRIVATE KEY")
	if standsAlone {
		options = append(options, "IdentityAgent=none") // or ssh would begin with any key of its config that the agent holds
	}
	// pygit2 takes a key that others may read, that has CRLFs, that lacks its last newline, or that lies beside an old .pub.
	// ssh gets a clean copy of those, unless it has to find a certificate beside the key.
	info, err := os.Stat(path)
	isSpoilt := err == nil && info.Mode().Perm()&0o077 != 0 || clean != string(key) || standsAlone && mayDiffer(path+".pub", public)
	if isSpoilt && !exists(path+"-cert.pub") {
		if copied, err := memoryFile(clean); err == nil {
			path = copied
		}
	}
	return append(options, "IdentityFile="+quoteSSHPath(path)), nil
}

// inspectKey returns the public half of a private key, or nil if that cannot be had without ssh.
func inspectKey(key string) (public ssh.PublicKey, isLocked bool) {
	signer, err := ssh.ParsePrivateKey([]byte(key))
	if err == nil {
		return signer.PublicKey(), false
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return locked.PublicKey, true
	}
	return nil, false
}

// mayDiffer reports whether there is a file that is not known to hold this key.
func mayDiffer(path string, public ssh.PublicKey) bool {
	line, err := os.ReadFile(path)
	return err == nil && (public == nil || !bytes.Contains(line, bytes.TrimSpace(ssh.MarshalAuthorizedKey(public))))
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
