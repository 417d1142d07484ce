package signature_test

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/gittest"
	"gitsnap/internal/verify/signature"
)

// keys leaves each OpenPGP key's exports in files, as NAME.asc and NAME.gpg. A key that is to be revoked signs ahead.
const keys = `
id() { gpg --with-colons -k $1@ | awk -F: '/^fpr/ { print $10; exit }'; }
save() { gpg --export -a $1@ > ${2:-$1}.asc; gpg --export $1@ > ${2:-$1}.gpg; }
new() { gpg $3 --quick-generate-key $1@x ${2:-ed25519} sign ${4:-never}; save $1; }
ahead() { gpg -u $1@ -bao by-$1.commit commit; gpg -u $1@ -bao by-$1.tag tag; }
save test good
new rsa rsa1024; new dsa dsa1024; new nist nistp256; new brainpool brainpoolP256r1
new gone; ahead gone; sed 's/^:-----/-----/' openpgp-revocs.d/$(id gone).rev > certificate.asc; gpg --import certificate.asc
gpg --dearmor < certificate.asc > certificate.gpg; save gone revoked
past='--faked-system-time 20200101T000000!'
new prolonged ed25519 "$past" 1d; gpg --quick-set-expire $(id prolonged) never; save prolonged prolonged-since
new shortened ed25519 "$past"; gpg --faked-system-time 20200102T000000! --quick-set-expire $(id shortened) 1d; save shortened shortened-since
new sub; gpg --quick-add-key $(id sub) ed25519 sign; gpg --quick-add-key $(id sub) cv25519 encr; save sub
ahead sub
printf 'key 1\nrevkey\ny\n0\n\ny\nsave\n' | gpg --command-fd 0 --edit-key sub@; save sub sub-revoked
new renamed; gpg --quick-add-uid renamed@ renamed@y; gpg --quick-revoke-uid $(id renamed) renamed@x; gpg -u test@ --quick-sign-key $(id renamed); save renamed
for name in ssh other ca; do ssh-keygen -q -t ed25519 -N '' -f $name; done
ssh-keygen -q -s ca -I id -n ops@x other.pub; ssh-keygen -q -k -f ssh.krl ssh.pub
`

// verdict is about a commit and a tag that are signed alike.
type verdict struct {
	name string
	// sign is a script that signs the file $1, by the good key if it is empty.
	sign string
	// keyring, allowed and revoked are scripts that print those files.
	keyring, allowed, revoked string
	// edit changes the keyring's packets, after which more prints the rest of the file.
	more string
	edit func([]*packet.OpaquePacket) []*packet.OpaquePacket
	// header is added after the object has been signed.
	header string

	refusal string
	// differs says why git's verdict is the other one.
	differs string
}

const (
	bySSH     = "ssh-keygen -q -Y sign -n git -f ssh < $1"
	bySubkey  = "cat by-sub.$1"
	allowsSSH = "echo ops@x $(cat ssh.pub)"
	otherHash = "gpgsig-sha256 -----BEGIN PGP SIGNATURE-----\n \n abcd\n -----END PGP SIGNATURE-----\n"
)

func by(name string, options ...string) string {
	return "gpg -u " + name + "@ " + strings.Join(options, " ") + " -ba < $1"
}

var verdicts = []verdict{
	{name: "good"},
	{name: "a binary keyring", keyring: "cat rsa.gpg good.gpg"},
	{name: "a keyring with CRLFs and words", keyring: `echo Ours:; sed 's/$/\r/' good.asc`},
	{name: "a secret key as the keyring", keyring: "gpg --export-secret-keys -a test@"},
	{name: "an unknown key", keyring: "cat rsa.asc", refusal: "which is not in"},
	{name: "no keyring", keyring: "cat ssh.pub", refusal: "not a list of OpenPGP"},
	{name: "RSA", sign: by("rsa"), keyring: "cat rsa.asc"},
	{name: "DSA", sign: by("dsa", "--digest-algo SHA256"), keyring: "cat dsa.asc"},
	{name: "NIST", sign: by("nist"), keyring: "cat nist.asc"},
	{name: "Brainpool", sign: by("brainpool"), keyring: "cat brainpool.asc"},
	{name: "SHA-1", sign: by("rsa", "--digest-algo SHA1"), keyring: "cat rsa.asc", refusal: "can be forged", differs: "gpg takes SHA-1"},
	{name: "text mode", sign: by("test", "--textmode")},
	{name: "armor with a comment and no checksum", sign: by("test", "--comment hello") + " | grep -v ^="},
	{name: "armor that says message", sign: by("test") + " | sed s/SIGNATURE/MESSAGE/"},
	{name: "two signatures", sign: by("test", "-u rsa@"), keyring: "cat good.asc rsa.asc", refusal: "does not match"},
	{name: "a critical notation", sign: by("test", "--sig-notation '!a@x=b'"), refusal: "does not match"},
	{name: "an expired signature", sign: by("prolonged", "--faked-system-time 20200101T010000! --default-sig-expire 1d --ignore-time-conflict"), keyring: "cat prolonged-since.asc", refusal: "has expired"},

	{name: "a signature for SHA-256 too", header: otherHash},
	{name: "an ssh signature, and one for SHA-256", sign: bySSH, allowed: allowsSSH, header: otherHash},
	{name: "another header", header: "encoding latin1\n", refusal: "does not match"},

	{name: "beside a key without a user id", keyring: "cat rsa.gpg", edit: without(1, 3), more: "cat good.asc"},
	{name: "a key without a user id", keyring: "cat good.gpg", edit: without(1, 3), refusal: "has no user id"},
	{name: "a revoked and a certified user id", sign: by("renamed"), keyring: "cat renamed.asc"},
	{name: "a second user id with a bad signature", keyring: "cat good.gpg rsa.gpg", edit: without(3, 4)},
	{name: "a subkey", sign: bySubkey, keyring: "cat sub.asc"},
	{name: "a subkey beside one that is not bound", sign: bySubkey, keyring: "cat sub.gpg", edit: without(6, 7)},
	{name: "a subkey that is not bound", sign: bySubkey, keyring: "cat sub.gpg", edit: without(4, 5), refusal: "which is not in"},
	{name: "a revoked subkey", sign: bySubkey, keyring: "cat sub-revoked.asc sub.asc", refusal: "is revoked"},

	{name: "a key before its revocation", sign: "cat by-gone.$1", keyring: "cat gone.asc"},
	{name: "a revoked key", sign: "cat by-gone.$1", keyring: "cat gone.asc revoked.asc", refusal: "is revoked"},
	{name: "a revocation without a user id", sign: "cat by-gone.$1", keyring: "cat gone.gpg revoked.gpg", edit: without(5, 7), refusal: "is revoked"},
	{name: "a revocation certificate", sign: "cat by-gone.$1", keyring: "cat gone.asc certificate.asc", refusal: "is revoked"},
	{
		name: "a revocation certificate after another key", sign: "cat by-gone.$1", keyring: "cat gone.asc good.asc certificate.asc",
		refusal: "is revoked", differs: "gpg tries it only on the key before it",
	},
	{name: "a binary revocation certificate", sign: "cat by-gone.$1", keyring: "cat gone.gpg certificate.gpg", refusal: "is revoked"},
	{name: "another key's revocation certificate", keyring: "cat gone.asc good.asc certificate.asc"},
	{name: "an expired key", sign: by("prolonged"), keyring: "cat prolonged.asc", refusal: "has expired"},
	{name: "a prolonged key", sign: by("prolonged"), keyring: "cat prolonged-since.asc prolonged.asc"},
	{name: "a key whose life was shortened", sign: by("shortened", "--faked-system-time 20200102T010000!"), keyring: "cat shortened.asc shortened-since.asc", refusal: "has expired"},

	{name: "ssh", sign: bySSH, allowed: "echo '# ours'; echo; echo a@x $(cat other.pub); " + allowsSSH},
	{name: "ssh, for several names", sign: bySSH, allowed: `echo '"*@x,A B" namespaces="file,git"' $(cat ssh.pub)`},
	{name: "ssh, for files only", sign: bySSH, allowed: `echo 'a@x namespaces="file"' $(cat ssh.pub)`, refusal: "does not allow"},
	{name: "ssh, without a name", sign: bySSH, allowed: "cat ssh.pub", refusal: "does not allow"},
	{name: "ssh, of another namespace", sign: strings.Replace(bySSH, "-n git", "-n file", 1), allowed: allowsSSH, refusal: "does not match"},
	{name: "ssh, by a certificate", sign: "ssh-keygen -q -Y sign -n git -f other-cert.pub < $1", allowed: "echo '*@x cert-authority' $(cat ca.pub)"},
	{name: "ssh, with nothing revoked", sign: bySSH, allowed: allowsSSH, revoked: "echo '# none'"},
	{name: "ssh, revoked", sign: bySSH, allowed: allowsSSH, revoked: "cat ssh.krl", refusal: "is revoked"},
	{
		name: "ssh, expired since", sign: bySSH, allowed: `echo 'a@x valid-before="20210101"' $(cat ssh.pub)`,
		refusal: "has expired", differs: "git believes the commit's date",
	},
}

// without drops the packets from one index up to another.
func without(from, to int) func([]*packet.OpaquePacket) []*packet.OpaquePacket {
	return func(packets []*packet.OpaquePacket) []*packet.OpaquePacket { return slices.Delete(packets, from, to) }
}

func TestASignatureIsJudgedAsByGit(t *testing.T) {
	repo, home := gittest.NewRepo(t, gittest.Files{"f": "1"}), gittest.NewPGPKey(t, "never")
	const who = " test <test@example.com> 1577840000 +0000\n"
	headers := map[string]string{
		"commit": "tree " + repo.Git("rev-parse", "master^{tree}") + "\nauthor" + who + "committer" + who,
		"tag":    "object " + repo.Head() + "\ntype commit\ntag v1\ntagger" + who,
	}
	const message = "\ncaf\xe9\n\ngpgsig is a word\n"
	for kind, header := range headers {
		home.Shell(header+message, "cat > "+kind)
	}
	home.Shell("", keys)

	for _, v := range verdicts {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			signers := config.Signers{Keyring: v.writeKeyring(t, home), Allowed: gittest.FileWith(t, home.Shell("", v.allowed))}
			git := []string{"--git-dir", repo.Path, "-c", "gpg.ssh.allowedSignersFile=" + signers.Allowed}
			if v.revoked != "" {
				signers.Revoked = gittest.FileWith(t, home.Shell("", v.revoked))
				git = append(git, "-c", "gpg.ssh.revocationFile="+signers.Revoked)
			}
			gnupg := t.TempDir()
			_ = exec.Command("gpg", "--homedir", gnupg, "--batch", "--no-autostart", "--import", signers.Keyring).Run() // it fails for any key that it skips

			for kind, header := range headers {
				signed := home.Shell("", "set -- "+kind+"; "+cmp.Or(v.sign, by("test")))
				object, split := header+v.header+message+signed, signature.SplitTag
				if kind == "commit" {
					object = header + "gpgsig " + strings.ReplaceAll(strings.TrimSpace(signed), "\n", "\n ") + "\n" + v.header + message
					split = signature.SplitCommit
				}
				verify := exec.Command("git", append(git, "verify-"+kind, repo.Pipe(object, "hash-object", "-w", "--literally", "-t", kind, "--stdin"))...)
				verify.Env = []string{"PATH=" + os.Getenv("PATH"), "GNUPGHOME=" + gnupg, "GIT_CONFIG_NOSYSTEM=1"}
				said, gitErr := verify.CombinedOutput()

				err := signature.NewVerifier(signature.Load(signers), t.TempDir()).Verify(split([]byte(object)))

				assert.Equal(t, v.differs == "", (err == nil) == (gitErr == nil), "%s\ngit: %s\ngitsnap: %v", kind, said, err)
				if v.refusal == "" {
					assert.NoError(t, err, kind)
				} else if assert.ErrorContains(t, err, v.refusal, kind) {
					assert.True(t, fault.Is(err, fault.BadCommit))
				}
			}
		})
	}
}

func (v verdict) writeKeyring(t *testing.T, home *gittest.Key) string {
	content := home.Shell("", cmp.Or(v.keyring, "cat good.asc"))
	if v.edit == nil {
		return gittest.FileWith(t, content)
	}
	var packets []*packet.OpaquePacket
	reader := packet.NewOpaqueReader(strings.NewReader(content))
	for next, err := reader.Next(); err == nil; next, err = reader.Next() {
		packets = append(packets, next)
	}
	var edited bytes.Buffer
	armored, err := armor.Encode(&edited, "PGP PUBLIC KEY BLOCK", nil)
	require.NoError(t, err)
	for _, kept := range v.edit(packets) {
		require.NoError(t, kept.Serialize(armored))
	}
	require.NoError(t, armored.Close())
	return gittest.FileWith(t, edited.String()+"\n"+home.Shell("", v.more))
}
