package store

import (
	"fmt"
	"path/filepath"
)

// Format is the version of the on-disk layout.
const Format = 2

type versioned struct {
	Format int `json:"format"`
}

func formatFile(cacheDir string) string { return filepath.Join(cacheDir, "format.json") }

// CheckFormat refuses a daemon's cache that a newer release has taken over.
func CheckFormat(cacheDir string) error { return checkFormat(cacheDir, formatFile(cacheDir)) }

// FormatOf returns the version that a daemon's cache was last used with, or 0 for a new one.
func FormatOf(cacheDir string) int {
	var found versioned
	_ = ReadJSON(formatFile(cacheDir), &found) // it is then 0
	return found.Format
}

// RecordFormat is best effort, since each manifest has the version too.
func RecordFormat(cacheDir string, temp Dir) {
	if FormatOf(cacheDir) != Format {
		_ = temp.WriteJSON(formatFile(cacheDir), Disposable, versioned{Format})
	}
}

func checkFormat(dir, file string) error {
	var found versioned
	if ReadJSON(file, &found) == nil && found.Format > Format {
		return fmt.Errorf("%s has format %d, and this gitsnap reads up to %d. Upgrade gitsnap or delete that directory",
			dir, found.Format, Format)
	}
	return nil
}
