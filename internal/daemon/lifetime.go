package daemon

import (
	"io/fs"
	"os"
	"time"

	"gitsnap/internal/process"
)

const watchInterval, sweepInterval = 250 * time.Millisecond, time.Second

// watch returns when the daemon has no more reason or right to run.
func (d *daemon) watch() {
	master, _ := process.Find(d.Identity.MasterPID)
	isNeeded := master.Running
	if d.Identity.MasterPID == 0 {
		isNeeded = d.recentlyUsed
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	sweeper := time.NewTicker(sweepInterval)
	defer sweeper.Stop()
	for isNeeded() && !d.isStopping() {
		select {
		case <-ticker.C:
		case <-sweeper.C:
			if !d.isStopping() {
				d.sweep()
			}
		case <-d.ctx.Done():
			return
		}
	}
	if d.Identity.MasterPID != 0 && !master.Running() {
		d.vault.Discard()
	}
}

func (d *daemon) recentlyUsed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clients > 0 || time.Since(d.idleSince) < d.IdleExit || d.registry.IsCompacting()
}

func (d *daemon) countClient(delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clients += delta
	d.idleSince = time.Now()
}

// isStopping also stops a daemon whose cache or socket was deleted. Its successor
// starts from what is on disk, and not from what this one remembers.
func (d *daemon) isStopping() bool {
	if !d.lock.intact() || !d.socket.intact() {
		d.stop()
	}
	return d.ctx.Err() != nil
}

// ownedFile remembers which file a path led to.
type ownedFile struct {
	path string
	info fs.FileInfo
}

func own(path string) ownedFile {
	info, _ := os.Stat(path) // without it the file is never intact
	return ownedFile{path, info}
}

func (f ownedFile) intact() bool {
	now, err := os.Stat(f.path)
	return err == nil && os.SameFile(f.info, now)
}
