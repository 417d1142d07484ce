package deploy

import (
	"slices"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
)

// Pinned describes each pin, and says how far behind it is.
func Pinned(rev *revision.Revision) map[string]bridge.Pinned {
	pins := map[string]bridge.Pinned{}
	for env, held := range rev.Pins.All() {
		commits, top := bridge.Report[bridge.PinnedCommit]{}, held.Top()
		pinned := bridge.Pinned{Signed: held.Signed(), By: held.By()}
		if held.Above != nil {
			pinned.AlsoPinned = new(top.Signed())
		}
		for _, remote := range rev.Remotes {
			newest := remote.NewestCommit(env)
			served, isHeld := top.Serving[remote.ID]
			commit := bridge.PinnedCommit{
				Commit: served.Tip.Commit.Text(), Newest: newest.Text(), NewestIsBad: slices.Contains(rev.Pins.Bad[env], newest),
			}
			switch {
			case commit == bridge.PinnedCommit{} || !isHeld && slices.Contains(top.Others, remote.ID):
				continue
			case !isHeld:
				pinned.NotHeld = append(pinned.NotHeld, remote.Label)
				continue
			case !newest.IsZero():
				commit.Behind, _ = remote.Mirror.Behind(served.Tip.Commit, newest) // the ids still tell
			}
			commits.Add(remote.Key(), commit)
		}
		pinned.Fileserver, pinned.Pillar = commits.Fileserver, commits.Pillar
		for _, other := range rev.Envs() {
			follows := func(s *revision.State) bool { return s.PinnedAs(other) == env }
			if held.Lends && other != env && slices.ContainsFunc(rev.Remotes, follows) {
				pinned.Followers = append(pinned.Followers, other)
			}
		}
		pins[env] = pinned
	}
	return pins
}
