package daemon_test

import "gitsnap/internal/gittest"

type files = gittest.Files

const tracksBin = gittest.TracksBin

const withParts = "gitsnap_submodules: true\ngitsnap_lfs: true\ngitfs_update_interval: 3600\ngit_pillar_update_interval: 3600\ngitfs_remotes: [%[1]q]\n"

var (
	content    = gittest.Content
	rot        = gittest.Rot
	remove     = gittest.Remove
	truncate   = gittest.Truncate
	overwrite  = gittest.Overwrite
	exists     = gittest.Exists
	noise      = gittest.Noise
	allow      = gittest.Allow
	signedRepo = gittest.SignedRepo
	at         = gittest.At
	head       = (*gittest.Repo).Head
	forcePush  = (*gittest.Repo).ForcePush
)
