package config

import (
	"crypto"
	_ "crypto/md5" // the blank imports register what hashTypes names
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha3"
	_ "crypto/sha512"

	_ "golang.org/x/crypto/blake2b" // likewise
	_ "golang.org/x/crypto/blake2s"
)

// hashTypes holds the fixed-length digests that Python's hashlib guarantees.
var hashTypes = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1,
	"sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
	"sha3_224": crypto.SHA3_224, "sha3_256": crypto.SHA3_256, "sha3_384": crypto.SHA3_384, "sha3_512": crypto.SHA3_512,
	"blake2b": crypto.BLAKE2b_512, "blake2s": crypto.BLAKE2s_256,
}
