package signature

import (
	"bytes"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/stretchr/testify/require"
)

// FuzzKeyring holds that nothing which is added to a keyring makes a revoked key valid.
func FuzzKeyring(f *testing.F) {
	key, err := openpgp.NewEntity("ops", "", "ops@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	require.NoError(f, err)
	var before, revoked, armored bytes.Buffer
	require.NoError(f, key.Serialize(&before))
	require.NoError(f, openpgp.ArmoredDetachSign(&armored, key, bytes.NewReader(nil), nil))
	require.NoError(f, key.RevokeKey(packet.KeyCompromised, "", nil))
	require.NoError(f, key.Serialize(&revoked))
	verify := func(keyring []byte) error {
		trust := Trust{KeyringData: keyring}
		trust.Keyring = "keyring"
		return NewVerifier(trust, "").Verify(Signed{Signature: armored.Bytes()})
	}
	require.NoError(f, verify(before.Bytes()))
	f.Add(before.Bytes())
	f.Add(before.Bytes()[:before.Len()-1])
	f.Add([]byte("\xc2\x00\xcd\x01a\xce\x00"))
	f.Fuzz(func(t *testing.T, more []byte) {
		require.Error(t, verify(append(bytes.Clone(revoked.Bytes()), more...)))
	})
}
