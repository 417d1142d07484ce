package reload

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/vmihailenco/msgpack/v5"

	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

// Vault keeps a State for the master's next daemon. Options hold credentials, so they are encrypted with a key that
// exists only in the memory of the master's processes. The file is noise once those have ended.
type Vault struct {
	// master names one life of the master.
	master string
	// cache has a mark, by which a lost file is told from a master that has had no reload.
	cache store.Dir

	mu   sync.Mutex
	dir  store.Dir
	file *store.Record[sealed]
}

type sealed struct {
	Master string `json:"master"`
	State  []byte `json:"state"`
}

const fileName = "reload.json"

// NewVault takes the directory of the master's pins, which outlasts the cache. It does not touch the disk.
func NewVault(master string, dir, cache store.Dir) *Vault {
	return &Vault{master: master, cache: cache, dir: dir, file: store.NewRecord[sealed](dir, fileName)}
}

func (v *Vault) markPath() string { return filepath.Join(string(v.cache), "reloaded") }

// Open returns nil if this master has had no reload.
func (v *Vault) Open(key string) (*State, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found, err := v.file.Read(func(s *sealed) bool { return s.Master != "" })
	if err != nil {
		return nil, err
	}
	if found != nil && found.Master != v.master {
		found, _ = nil, v.file.Write(nil) // an earlier master's does no harm
	}
	if found == nil {
		if mark, _ := os.ReadFile(v.markPath()); string(mark) == v.master {
			return nil, fmt.Errorf("%s was deleted", filepath.Join(string(v.dir), fileName))
		}
		return nil, nil
	}
	plain, err := cipherOf(key).Open(nil, nil, found.State, nil)
	if err != nil {
		return nil, errors.New("no process of the master has sent its key")
	}
	v.mark()
	state := &State{}
	return state, msgpack.Unmarshal(plain, state)
}

// Save is durable once it returns.
func (v *Vault) Save(key string, state *State) error {
	plain, err := msgpack.Marshal(state)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.file.Write(&sealed{v.master, cipherOf(key).Seal(nil, nil, plain, nil)}); err != nil {
		return fault.New(fault.CannotWrite, fmt.Sprintf("cannot write to %s (%v), so a reload would not outlast the daemon", v.dir, store.RootCause(err)),
			"Check the free space and the owner of pki_dir, or restart the master")
	}
	v.mark()
	return nil
}

func (v *Vault) mark() {
	_ = v.cache.WriteBytes(v.markPath(), store.Disposable, []byte(v.master)) // the fetches report a cache that cannot be written
}

// Mend writes the file again if it is damaged or gone.
func (v *Vault) Mend() {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, _ = v.file.Mend() // a successor that cannot read it says so
}

// Discard is for when the master has ended.
func (v *Vault) Discard() {
	v.mu.Lock()
	defer v.mu.Unlock()
	_ = v.file.Write(nil) // or the next master does it
}

func cipherOf(key string) cipher.AEAD {
	sum := sha256.Sum256([]byte(key))
	block, _ := aes.NewCipher(sum[:])              // it fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and this for another cipher
	return aead
}
