package signature

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheHeaderOfACommitIsItsSignature(t *testing.T) {
	signed := SplitCommit([]byte("tree 1\ngpgsig a\n b\n \nextra x\n y\n\ngpgsig in the message\n z\n"))

	assert.Equal(t, "a\nb\n\n", string(signed.Signature))
	assert.Equal(t, "tree 1\nextra x\n y\n\ngpgsig in the message\n z\n", string(signed.Payload))
}

func TestATagsSignatureIsItsLastOne(t *testing.T) {
	message := "object 1\n\nquoting\n" + pgpStart + "\nold\n"

	assert.Equal(t, Signed{[]byte(message), []byte(sshStart + "\nnew\n")}, SplitTag([]byte(message+sshStart+"\nnew\n")))
}

// FuzzSplit holds that nothing but a signature's own lines escapes being signed.
func FuzzSplit(f *testing.F) {
	f.Add([]byte("tree 1\ngpgsig " + pgpStart + "\n \n abc\nparent 2\n\nmessage\ngpgsig x"))
	f.Add([]byte("object 1\n\nv1\n" + sshStart + "\nabc"))
	f.Add([]byte("\n"))
	f.Fuzz(func(t *testing.T, object []byte) {
		if tag := SplitTag(object); !bytes.Contains(object, []byte("gpgsig")) {
			assert.Equal(t, string(object), string(tag.Payload)+string(tag.Signature))
		}

		commit := SplitCommit(object)
		if _, message, hasOne := bytes.Cut(object, []byte("\n\n")); hasOne {
			assert.True(t, bytes.HasSuffix(commit.Payload, message))
		}
		assert.Empty(t, SplitCommit(commit.Payload).Signature)
		parsePGP(commit.Signature)
	})
}
