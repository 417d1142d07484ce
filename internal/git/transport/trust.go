package transport

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"sync/atomic"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
)

// lastTrusted spares each fetch the parsing of a bundle, which costs more than a listing does.
var lastTrusted atomic.Pointer[trusted]

type trusted struct {
	inFile, inDir []byte
	pool          *x509.CertPool
}

// trustAlso returns the system's CAs with those in an option's file and in a directory, or nil if both are unset.
func trustAlso(option, file, dir string) (_ *x509.CertPool, err error) {
	if file == "" && dir == "" {
		return nil, nil
	}
	next := &trusted{inDir: readDir(config.ExpandHome(dir))}
	if file != "" {
		if next.inFile, err = readOptionFile(option, file); err != nil {
			return nil, err
		}
	}
	if last := lastTrusted.Load(); last != nil && len(next.inFile)+len(next.inDir) > 0 &&
		bytes.Equal(last.inFile, next.inFile) && bytes.Equal(last.inDir, next.inDir) {
		return last.pool, nil
	}
	if next.pool, err = x509.SystemCertPool(); err != nil {
		next.pool = x509.NewCertPool()
	}
	next.pool.AppendCertsFromPEM(next.inDir)
	if !next.pool.AppendCertsFromPEM(next.inFile) && file != "" {
		return nil, fault.New(fault.Transient, option+" "+file+" holds no certificate in PEM form", "Convert it with openssl x509 -inform der.")
	}
	lastTrusted.Store(next)
	return next.pool, nil
}

// readDir joins the files that can be read. A CA that is missing from them shows as an untrusted server.
func readDir(dir string) (all []byte) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			all = append(append(all, content...), '\n')
		}
	}
	return all
}
