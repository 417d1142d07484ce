package signature

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// The tags of packets, from RFC 9580.
const (
	tagSignature, tagSecretKey, tagKey, tagSecretSubkey, tagUserID, tagSubkey, tagAttribute = 2, 5, 6, 7, 13, 14, 17
)

var armoredKeys = regexp.MustCompile(`(?s)-----BEGIN PGP [A-Z]+ KEY BLOCK-----.*?-----END PGP [A-Z]+ KEY BLOCK-----`)

// keyring merges all that a file says of each key, as gpg --import does. The library's own reader takes each export by
// itself, and drops one that has any part that it dislikes, together with the revocation that it may hold.
type keyring struct {
	certificates []*certificate
	// loose holds revocation certificates, which come without their keys.
	loose []*packet.Signature
	err   error
}

// certificate is a primary key with its user ids and subkeys.
type certificate struct {
	part
	parts []*part
}

// part is a key or a user id, with the signatures that follow it. None of those has been verified.
type part struct {
	raw *packet.OpaquePacket
	// key is nil for a user id, and for a key that the library cannot read.
	key        *packet.PublicKey
	signatures []*packet.Signature
	// mayBeRevoked is set by a revocation that cannot be read.
	mayBeRevoked bool
}

// readKeyring takes any number of armored exports, or binary ones.
func readKeyring(data []byte) *keyring {
	ring, blocks := &keyring{}, armoredKeys.FindAll(data, -1)
	if blocks == nil {
		ring.err = ring.add(bytes.NewReader(data))
	}
	for _, armored := range blocks {
		// What cannot be read may hold a revocation, so it is not passed over.
		block, err := armor.Decode(bytes.NewReader(armored))
		if err == nil {
			err = ring.add(block.Body)
		}
		ring.err = errors.Join(ring.err, err)
	}
	if len(ring.certificates) == 0 {
		ring.err = errors.New("it holds no key")
	}
	return ring
}

func (r *keyring) add(export io.Reader) error {
	var owner *certificate
	var last *part
	for packets := packet.NewOpaqueReader(export); ; {
		raw, err := packets.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch raw.Tag {
		case tagKey, tagSecretKey:
			owner = findOrAdd(&r.certificates, &certificate{part: newPart(raw)})
			last = &owner.part
		case tagUserID, tagAttribute, tagSubkey, tagSecretSubkey:
			if owner == nil {
				return errors.New("it does not start with a key")
			}
			last = findOrAdd(&owner.parts, new(newPart(raw)))
		case tagSignature:
			parsed, _ := raw.Parse()
			signature, isRead := parsed.(*packet.Signature)
			switch kind := kindOf(raw); {
			case kind == packet.SigTypeKeyRevocation && (last == nil || last != &owner.part):
				if !isRead {
					return errors.New("it holds a revocation that cannot be read")
				}
				r.loose = append(r.loose, signature)
			case last == nil:
			case isRead:
				last.signatures = append(last.signatures, signature)
			case kind == packet.SigTypeKeyRevocation || kind == packet.SigTypeSubkeyRevocation:
				last.mayBeRevoked = true
			}
		}
	}
}

// kindOf reads even a signature whose algorithms the library lacks.
func kindOf(signature *packet.OpaquePacket) packet.SignatureType {
	start := append(slices.Clip(signature.Contents), 0, 0, 0)
	if version := start[0]; version < 4 {
		return packet.SignatureType(start[2])
	}
	return packet.SignatureType(start[1])
}

func newPart(raw *packet.OpaquePacket) part {
	parsed, _ := raw.Parse()
	key, _ := parsed.(*packet.PublicKey)
	if secret, isSecret := parsed.(*packet.PrivateKey); isSecret {
		key = &secret.PublicKey
	}
	return part{raw: raw, key: key}
}

func (p *part) identity() string {
	if p.key != nil {
		return "key " + string(p.key.Fingerprint)
	}
	return string(rune(p.raw.Tag)) + string(p.raw.Contents)
}

func findOrAdd[T interface{ identity() string }](all *[]T, item T) T {
	identity := item.identity()
	if i := slices.IndexFunc(*all, func(other T) bool { return other.identity() == identity }); i >= 0 {
		return (*all)[i]
	}
	*all = append(*all, item)
	return item
}

var errNoUserID = errors.New("the key has no user id")

// withKey returns each certificate that claims a key, or why it is of no use.
func (r *keyring) withKey(id uint64) (entities openpgp.EntityList, problems []error) {
	isIt := func(p *part) bool { return p.key != nil && p.key.KeyId == id }
	for _, c := range r.certificates {
		if c.key == nil || !isIt(&c.part) && !slices.ContainsFunc(c.parts, isIt) {
			continue
		}
		if entity, err := c.entity(r.loose); err != nil {
			problems = append(problems, err)
		} else {
			entities = append(entities, entity)
		}
	}
	return entities, problems
}

// entity gives the library only what the primary key has signed.
func (c *certificate) entity(loose []*packet.Signature) (*openpgp.Entity, error) {
	var export bytes.Buffer
	write := func(p *part, signatures []*packet.Signature) {
		_ = p.raw.Serialize(&export) // what has been read can be written, and the library checks the result
		for _, signature := range signatures {
			_ = signature.Serialize(&export)
		}
	}
	direct := slices.Clone(c.signatures)
	for _, revocation := range loose {
		if c.key.VerifyRevocationSignature(revocation) == nil {
			direct = append(direct, revocation)
		}
	}
	// One by another key counts too, since this key may have named that one as its revoker.
	if c.mayBeRevoked || slices.ContainsFunc(direct, func(s *packet.Signature) bool {
		return s.SigType == packet.SigTypeKeyRevocation && c.key.VerifyRevocationSignature(s) != nil
	}) {
		return nil, pgperrors.ErrKeyRevoked
	}
	write(&c.part, direct)

	hasUserID := false
	for _, p := range c.parts {
		if signatures := c.certifications(p); signatures != nil {
			write(p, signatures)
			hasUserID = true
		}
	}
	if !hasUserID && c.key.Version < 6 {
		return nil, errNoUserID
	}
	for _, p := range c.parts {
		if signatures := c.bindings(p); signatures != nil {
			write(p, signatures)
		}
	}
	return openpgp.ReadEntity(packet.NewReader(&export))
}

// certifications returns the newest one of a user id, and any revocation since. It returns nil if the key has not claimed the id.
func (c *certificate) certifications(p *part) []*packet.Signature {
	if p.raw.Tag != tagUserID {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(p.signatures), func(s *packet.Signature) bool {
		isAboutID := s.SigType >= packet.SigTypeGenericCert && s.SigType <= packet.SigTypePositiveCert || s.SigType == packet.SigTypeCertificationRevocation
		return !isAboutID || !s.CheckKeyIdOrFingerprint(c.key) || c.key.VerifyUserIdSignature(string(p.raw.Contents), c.key, s) != nil
	})
	slices.SortStableFunc(own, func(a, b *packet.Signature) int { return a.CreationTime.Compare(b.CreationTime) })
	for i, signature := range slices.Backward(own) {
		if signature.SigType != packet.SigTypeCertificationRevocation {
			return own[i:]
		}
	}
	return nil
}

// bindings returns the signatures of a subkey, or nil if none binds it or if it may be revoked by one that cannot be checked.
func (c *certificate) bindings(p *part) (own []*packet.Signature) {
	isBound := false
	for _, signature := range p.signatures {
		isGood := p.key != nil && c.key.VerifyKeySignature(p.key, signature) == nil
		switch {
		case signature.SigType == packet.SigTypeSubkeyRevocation && !isGood:
			return nil
		case signature.SigType == packet.SigTypeSubkeyRevocation, signature.SigType == packet.SigTypeSubkeyBinding && isGood:
			own, isBound = append(own, signature), isBound || signature.SigType == packet.SigTypeSubkeyBinding
		}
	}
	if !isBound || p.mayBeRevoked {
		return nil
	}
	return own
}
