package gittest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Content reads the file at a joined path.
func Content(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

// Rot flips one bit and keeps the size and the time, as a failing disk does.
func Rot(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(t, err)
		data := []byte(Content(t, path))
		data[len(data)/2] ^= 1
		Overwrite(t, string(data), path)
		require.NoError(t, os.Chmod(path, info.Mode()))
		require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	}
}

// Remove deletes at least one path.
func Remove(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		require.NoError(t, os.RemoveAll(path))
	}
}

// Truncate cuts files in half.
func Truncate(t *testing.T, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		data := Content(t, path)
		Overwrite(t, data[:len(data)/2], path)
	}
}

// Overwrite also writes to files that are read-only.
func Overwrite(t *testing.T, content string, paths ...string) {
	require.NotEmpty(t, paths)
	for _, path := range paths {
		require.NoError(t, os.Chmod(path, 0o600))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// Exists reports whether a path leads anywhere.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Noise returns bytes that do not compress.
func Noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

// FileWith returns the path of a new file.
func FileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
