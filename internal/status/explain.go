package status

import (
	"cmp"
	"errors"
	"time"

	"gitsnap/bridge"
	"gitsnap/internal/deploy"
	"gitsnap/internal/revision"
	"gitsnap/internal/runs"
	"gitsnap/internal/view"
)

// Explain says which remote serves a file, and why each other one does not.
func Explain(revisions *revision.Builder, inFlight *runs.Runs, args bridge.Explain) (answer bridge.Explanation, err error) {
	if err := revisions.Remotes.AwaitEnv(args.Env); err != nil {
		return answer, err
	}
	rev := revisions.Newest()
	if name, since := inFlight.Holding(args.Minion); name != "" && name != rev.Name() {
		if rev = revisions.Named(name); rev == nil {
			return answer, errors.New("the commits that the run on that minion began with are lost from the cache. Run its job again")
		}
		answer.RunSince = since.UTC().Format(time.RFC3339)
	}
	for _, trial := range rev.Pins.TrialsOf(args.Minion) {
		if trial.Env == args.Env {
			answer.Trial = new(deploy.DescribeTrial(rev, trial))
			answer.Trial.Minions = []string{args.Minion}
		}
	}
	rev = rev.For(args.Minion)
	var having []bridge.Origin
	for _, s := range rev.Remotes {
		if s.File == nil {
			continue
		}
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
