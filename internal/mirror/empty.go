package mirror

import (
	"fmt"

	"gitsnap/internal/fault"
)

var errEmptied = fault.New(fault.Transient, "the repository has no branches or tags to fetch", "Push a commit, or check the URL.")

// acceptEmpty returns nil for a repository that has never had a commit, which then has no refs to serve.
func (m *Mirror) acceptEmpty() error {
	manifest := m.Manifest()
	if m.source.Guest || manifest != nil && len(manifest.Refs) > 0 || !m.registry.Seen.IsNew(m.repository()) {
		return errEmptied
	}
	return nil
}

// noteCommits leaves out what a minion has named, which could fill the disk.
func (m *Mirror) noteCommits() {
	if !m.source.Guest {
		m.registry.Seen.Note(m.repository())
	}
}

func (m *Mirror) repository() string { return fmt.Sprint(m.source.Address.Repository()) }
