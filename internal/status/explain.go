package status

import (
	"cmp"

	"gitsnap/bridge"
	"gitsnap/internal/revision"
	"gitsnap/internal/view"
)

// Explain says which remote serves a file, and why each other one does not.
func Explain(revisions *revision.Builder, args bridge.Explain) (answer bridge.Explanation, err error) {
	if err := revisions.Remotes.AwaitEnv(args.Env); err != nil {
		return answer, err
	}
	rev := revisions.Newest()
	var having []bridge.Origin
	for _, remote := range revisions.Remotes.Files {
		s := rev.Of(remote)
		if env := s.PinnedAs(args.Env); env != "" && answer.PinnedSince == "" {
			answer.PinnedSince = rev.Pins.Envs[env].Signed().Since
		}
		found := rev.Fileserver.ExplainRemote(view.FileRemote{FileRemote: s.File, Repo: s.Repo}, args.Env, args.Path)
		origin := bridge.Origin{Remote: s.Label, Reason: bridge.Printable(found.Reason)}
		if found.Layer != nil {
			origin.Ref, origin.Commit = found.Layer.Ref(), found.Layer.Commit().String()
		}
		if found.Refuses {
			answer.RefusedBy = append(answer.RefusedBy, origin)
			continue
		}
		origin.Failing = cmp.Or(revision.FaultText(s.Fault(), s.Summary()), s.LockedOut(""))
		if found.Hit == nil {
			answer.Others = append(answer.Others, origin)
		} else {
			origin.File = found.Hit.Source()
			having = append(having, origin)
		}
	}
	if len(having) > 0 && len(answer.RefusedBy) == 0 {
		answer.ServedBy, answer.Shadows = &having[0], having[1:]
		return answer, nil
	}
	for _, origin := range having {
		origin.Reason = "it has the file, but the whole environment is refused"
		answer.Others = append(answer.Others, origin)
	}
	return answer, nil
}
