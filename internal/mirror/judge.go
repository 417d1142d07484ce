package mirror

import (
	"context"
	"fmt"

	"gitsnap/internal/config"
	"gitsnap/internal/gate"
	"gitsnap/internal/signature"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxSignatures is how many tips share one call to a worker and one write of the manifest.
const maxSignatures = 256

// judgeSome returns verdicts on the first tips, and stops after one run of the validate
// command. That never sees a commit whose signature is refused, or one that is among the validated.
func (r *Repo) judgeSome(
	ctx context.Context, guard config.Guard, trust signature.Trust, tips []store.Tip, validated map[store.ID]bool,
) (map[store.ID]store.Verdict, error) {
	needsRun := func(tip store.Tip) bool { return guard.Validate != "" && !validated[tip.Commit] }
	count := 1
	for count < min(len(tips), maxSignatures) && !needsRun(tips[count-1]) {
		count++
	}
	tips = tips[:count]

	refusals := make([]string, count)
	if trust.AreRequired() {
		if err := r.readOrRepair(func(packs worker.Packs) (err error) {
			refusals, err = r.registry.readers.CheckSignatures(ctx, worker.SignaturesRequest{Packs: packs, Trust: trust, Tips: tips})
			return err
		}); err != nil {
			return nil, err
		}
	}
	verdicts, digest := map[store.ID]store.Verdict{}, trust.Digest()
	for i, tip := range tips {
		verdict := store.Verdict{Trust: digest, Validated: validated[tip.Commit], Refusal: refusals[i]}
		if verdict.Refusal == "" && needsRun(tip) {
			result, err := gate.Run(ctx, guard, gate.Candidate{URL: r.url(), Tip: tip, Objects: r.Objects, Store: r.store.Dir})
			if err != nil {
				return nil, err
			}
			if verdict.Validated, verdict.Output = result.Failure == "", result.Output; !verdict.Validated {
				verdict.Refusal = fmt.Sprintf("validate failed (%s). salt-run gitsnap.status shows its output. "+
					"Push a fix, or if the command was at fault, run salt-run gitsnap.update recheck=True", result.Failure)
			}
		}
		verdicts[tip.Object] = verdict
	}
	return verdicts, nil
}
