package mirror

import "gitsnap/internal/store"

// Progress reports whether a fetch or a repack is under way, and how much it has written.
func (r *Repo) Progress() (bytes int64, isBusy bool) {
	if len(r.turn) == 0 {
		return 0, false
	}
	return store.DiskUsage(r.store.Dir.Temp()), true
}
