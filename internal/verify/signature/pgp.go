package signature

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"gitsnap/internal/fault"
)

// clockSkew is how far a signer's clock may be ahead of the master's.
const clockSkew = 5 * time.Minute

func (v *Verifier) verifyPGP(signed Signed) error {
	if v.keyring == nil {
		v.keyring = readKeyring(v.trust.KeyringData)
	}
	if v.keyring.err != nil {
		return fault.Bad("keyring %s is not a list of OpenPGP public keys", v.trust.Keyring).
			WithFix("Write it with gpg --export --armor")
	}
	packets, header := parsePGP(signed.Signature)
	if header == nil {
		return ErrBad
	}
	if header.Hash.Size() < 28 {
		return fault.Bad("its signature uses %v, which can be forged", header.Hash).WithFix("Sign it with gpg's digest-algo SHA256")
	}
	key, at := fmt.Sprintf("OpenPGP key %016X", *header.IssuerKeyId), time.Now()
	if header.CreationTime.After(at.Add(clockSkew)) {
		return fault.Bad("its signature is dated in the future").
			WithFix("Correct the signer's or the master's clock, and sign it again")
	} else if header.CreationTime.After(at) {
		at = header.CreationTime
	}
	// Two certificates may claim one key.
	entities, results := v.keyring.withKey(*header.IssuerKeyId)
	for _, candidate := range entities.KeysByIdUsage(*header.IssuerKeyId, packet.KeyFlagSign) {
		_, err := openpgp.CheckDetachedSignature(openpgp.EntityList{candidate.Entity}, bytes.NewReader(signed.Payload),
			bytes.NewReader(packets), &packet.Config{Time: func() time.Time { return at }})
		results = append(results, err)
	}
	switch all := errors.Join(results...); {
	case len(results) == 0:
		return fault.Bad("it is signed by %s, which is not in %s", key, v.trust.Keyring).
			WithFix("Add the key there, or push one that a trusted key has signed")
	case errors.Is(all, pgperrors.ErrKeyRevoked):
		return fault.Bad("it is signed by %s, which is revoked", key).WithFix("Push one that is signed by a valid key")
	case slices.Contains(results, nil):
		return nil
	case errors.Is(all, errNoUserID):
		return fault.Bad("it is signed by %s, which has no user id in %s", key, v.trust.Keyring).
			WithFix("Get the key from its owner, since a key server may strip the user id")
	case errors.Is(all, pgperrors.ErrKeyExpired):
		return fault.Bad("it is signed by %s, which has expired", key).
			WithFix(fmt.Sprintf("Prolong the key and export it to %s again, or sign with another", v.trust.Keyring))
	case errors.Is(all, pgperrors.ErrSignatureExpired):
		return fault.Bad("its signature by %s has expired", key).WithFix("Push one that is signed anew")
	}
	return ErrBad
}

// parsePGP returns nil for the header unless there is exactly one signature, as git demands too.
func parsePGP(armored []byte) (packets []byte, header *packet.Signature) {
	block, err := armor.Decode(bytes.NewReader(armored))
	if err != nil {
		return nil, nil
	}
	if packets, err = io.ReadAll(block.Body); err != nil {
		return nil, nil
	}
	rest := bytes.NewReader(packets)
	first, err := packet.Read(rest)
	header, _ = first.(*packet.Signature)
	if err != nil || header == nil || header.IssuerKeyId == nil || rest.Len() > 0 {
		return nil, nil
	}
	return packets, header
}
