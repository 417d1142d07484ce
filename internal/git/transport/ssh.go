package transport

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

func connectSSH(source config.Source, git gitConfig) (session, error) {
	call, err := newSSHCall(source, git, uploadPack+" "+config.QuoteShell(source.Address.Path))
	if err != nil {
		return nil, err
	}
	return &pipeSession{cmd: call.Cmd, stderr: &call.said, diagnose: call.diagnose, leavesTraces: true}, nil
}

// sshCall runs the system's client, so that its config, agent and host keys apply as they do for git.
type sshCall struct {
	*exec.Cmd
	said sshOutput
	// knownHosts is the file to which the server's key is to be added.
	knownHosts string
	isLegacy   bool
}

func newSSHCall(source config.Source, git gitConfig, remoteCommand string) (*sshCall, error) {
	homes, address := sshHomes(), source.Address
	program, err := findSSH(git, filesIn(homes, "config"))
	if err != nil {
		return nil, err
	}
	target := []string{"--", address.Host}
	if address.Port != "" {
		target = append([]string{"-p", address.Port}, target...)
	}
	call := &sshCall{isLegacy: source.LegacyCrypto}
	settings, takesOptions := program.settings(target)
	var hostOptions []string
	call.knownHosts, hostOptions = knownHostsOptions(settings, homes)
	if !takesOptions && address.Port == "" && source.PrivateKey == "" {
		call.Cmd, err = program.command(sshOptions{}, address.Host, remoteCommand)
		return call, err
	}

	login, err := newSSHLogin(source)
	if err != nil {
		return nil, err
	}
	options := sshOptions{
		first: slices.Concat(login.keyOptions, hostOptions),
		everyHost: slices.Concat(login.promptOptions, hostOptions, []string{
			"StrictHostKeyChecking=yes", "ClearAllForwardings=yes", "RequestTTY=no", "ServerAliveInterval=15", "SendEnv=GIT_PROTOCOL", sshLogLevel,
		}),
	}
	if source.LegacyCrypto {
		options.everyHost = append(options.everyHost, legacyOptions(settings)...)
	}
	if call.Cmd, err = program.command(options, append(target, remoteCommand)...); err != nil {
		return nil, err
	}
	call.Env = append(os.Environ(), login.env...)
	return call, nil
}

// sshOptions are values of -o. Of two for one setting, ssh takes the first.
type sshOptions struct {
	// first outranks even what the user's command says.
	first []string
	// everyHost reaches jump hosts too.
	everyHost []string
}

// sshProgram is what git would run.
type sshProgram struct {
	// script is a command for the shell. Without one, path is run.
	script, path string
	// configs are the users' own, if the program is the usual one.
	configs []string
}

func findSSH(git gitConfig, configs []string) (sshProgram, error) {
	if script := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), git["core.sshcommand"]); script != "" {
		return sshProgram{script: script}, nil
	}
	if path := os.Getenv("GIT_SSH"); path != "" {
		return sshProgram{path: path}, nil
	}
	if _, err := exec.LookPath("ssh"); err != nil {
		return sshProgram{}, fault.New(fault.Transient, "the ssh program is not on the master's PATH", "Install the OpenSSH client.")
	}
	return sshProgram{path: "ssh", configs: configs}, nil
}

// callOfSSH matches a script up to the name of its program, if that is ssh.
var callOfSSH = regexp.MustCompile(`^\s*(\w+=[^\s"']*\s+)*(([^\s"']*/)?ssh|"([^"]*/)?ssh"|'([^']*/)?ssh')(\s|$)`)

func (p sshProgram) command(options sshOptions, last ...string) (*exec.Cmd, error) {
	first, rest := asArguments(options.first), append(asArguments(options.everyHost), last...)
	if start := callOfSSH.FindString(p.script); start != "" {
		for i, word := range first {
			first[i] = config.QuoteShell(word)
		}
		p.script, first = start+" "+strings.Join(first, " ")+" "+p.script[len(start):], nil
	}
	switch {
	case p.script != "":
		return exec.Command("/bin/sh", slices.Concat([]string{"-c", p.script + ` "$@"`, "ssh"}, first, rest)...), nil
	case len(p.configs) == 0:
		return exec.Command(p.path, append(first, rest...)...), nil
	}
	// ssh hands a jump host's ssh its config file but not its options, so they go first in one.
	lines := slices.Clone(options.everyHost)
	for _, path := range slices.Concat(p.configs, []string{"/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config"}) {
		lines = append(lines, `Include "`+path+`"`)
	}
	path, err := memoryFile(strings.Join(lines, "\n") + "\n")
	return exec.Command(p.path, slices.Concat([]string{"-F", path}, first, rest)...), err
}

func asArguments(options []string) (arguments []string) {
	for _, option := range options {
		arguments = append(arguments, "-o", option)
	}
	return arguments
}

// settings asks ssh what its config says of a host, which contacts nobody. As for git,
// a program of another name that cannot answer gets nothing but the host and the command.
func (p sshProgram) settings(target []string) (settings map[string]string, takesOptions bool) {
	var output []byte
	cmd, err := p.command(sshOptions{}, append([]string{"-G"}, target...)...)
	if err == nil {
		cmd.WaitDelay = 100 * time.Millisecond // a wrapper may leave a child that keeps the output open
		output, err = cmd.Output()
	}
	settings = map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = value
	}
	return settings, err == nil || errors.Is(err, exec.ErrWaitDelay) || callOfSSH.MatchString(p.script) || filepath.Base(p.path) == "ssh"
}

// knownHostsOptions keeps a file that ssh's config names. Where it names none, in order to take any host key, the usual one counts.
func knownHostsOptions(settings map[string]string, homes []string) (file string, options []string) {
	const usual = "~/.ssh/known_hosts"
	file, others, _ := strings.Cut(settings["userknownhostsfile"], " ")
	isUsual := file == usual || file == "" || file == filepath.Join(homes[0], usual[1:])
	if !isUsual && file != os.DevNull && file != "none" {
		return file, nil
	}
	files := usual + " " + others
	file = filepath.Join(cmp.Or(homes[len(homes)-1], "~"), usual[1:])
	if len(homes) > 1 {
		files = quoteSSHPath(file) + " " + files
	} else if isUsual {
		return file, nil
	}
	return file, []string{"UserKnownHostsFile=" + strings.TrimSpace(files)}
}

// legacyOptions adds to what ssh's config allows. ssh still prefers anything better that the server has.
func legacyOptions(settings map[string]string) []string {
	add := func(option, allowed, more string) string {
		return option + "=+" + strings.TrimPrefix(allowed+","+more, ",")
	}
	const keys = "ssh-*" // RSA with SHA-1, and DSA if this ssh still has it
	return []string{
		add("HostKeyAlgorithms", settings["hostkeyalgorithms"], keys),
		add("PubkeyAcceptedKeyTypes", cmp.Or(settings["pubkeyacceptedalgorithms"], settings["pubkeyacceptedkeytypes"]), keys),
		add("KexAlgorithms", settings["kexalgorithms"], "diffie-hellman-group-exchange-sha1,diffie-hellman-group14-sha1,diffie-hellman-group1-sha1"),
		add("Ciphers", settings["ciphers"], "aes256-cbc,aes128-cbc,3des-cbc"),
		add("MACs", settings["macs"], "hmac-sha1"),
	}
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

var sshPathEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`)

func quoteSSHPath(path string) string { return `"` + sshPathEscaper.Replace(path) + `"` }
