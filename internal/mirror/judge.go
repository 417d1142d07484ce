package mirror

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/gate"
	"gitsnap/internal/signature"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// maxSignatures is how many tips share one call to a worker and one write of the manifest.
const maxSignatures = 256

// judgeSome returns verdicts on the first tips, and stops after one run of the validate command. That never
// sees a commit whose signature is refused, or one that has a verdict in passed.
func (w *Warden) judgeSome(trust signature.Trust, tips []store.Tip, passed map[store.ID]store.Verdict) (map[store.ID]store.Verdict, error) {
	hasCommand := w.guard().Validate != ""
	needsRun := func(tip store.Tip) bool { return hasCommand && !passed[tip.Commit].Validated }
	count := 1
	for count < min(len(tips), maxSignatures) && !needsRun(tips[count-1]) {
		count++
	}
	tips = tips[:count]

	refusals, err := w.repo.checkSignatures(w.ctx, trust, tips)
	if err != nil {
		return nil, err
	}
	verdicts, digest := map[store.ID]store.Verdict{}, trust.Digest()
	for i, tip := range tips {
		verdict := passed[tip.Commit]
		verdict.Refusal = refusals[i]
		if verdict.Refusal == "" && needsRun(tip) {
			verdict, err = w.validate(tip)
			if err != nil {
				return nil, err
			}
			w.runs.Add(tip.Commit, verdict) // for when the ref has moved on
		}
		verdict.Trust = digest
		verdicts[tip.Object] = verdict
	}
	return verdicts, nil
}

// checkSignatures returns for each tip why it is refused, or "".
func (r *Repo) checkSignatures(ctx context.Context, trust signature.Trust, tips []store.Tip) (refusals []string, err error) {
	if !trust.AreRequired() {
		return make([]string, len(tips)), nil
	}
	err = r.readOrRepair(func(packs worker.Packs) (err error) {
		refusals, err = r.registry.readers.CheckSignatures(ctx, worker.SignaturesRequest{Packs: packs, Trust: trust, Tips: tips})
		return err
	})
	return refusals, err
}

// validate runs the command. Its verdict says nothing of the signature.
func (w *Warden) validate(tip store.Tip) (store.Verdict, error) {
	r, wasSeen := w.repo, map[store.ID]bool{}
	result, err := gate.Run(w.ctx, w.guard(), gate.Candidate{
		URL: r.url(), Tip: tip, Objects: r.Objects, Store: r.store.Dir, BlobOf: w.blobsOf(tip.Commit, wasSeen),
	})
	if err != nil {
		return store.Verdict{}, err
	}
	lacked := slices.DeleteFunc(slices.Collect(maps.Keys(wasSeen)), func(pointer store.ID) bool { return wasSeen[pointer] })
	verdict := store.Verdict{Validated: result.Failure == "", Lacked: store.ListOf(lacked...), Output: result.Output}
	if !verdict.Validated {
		verdict.Refusal = fmt.Sprintf("validate failed (%s). salt-run gitsnap.status shows its output. "+
			"Push a fix, or if the command was at fault, run salt-run gitsnap.update recheck=True", result.Failure)
		return verdict, nil
	}
	return verdict, r.store.NoteValidatedLFS(w.policy, wasSeen)
}

// blobsOf gives the command the content of LFS files, and notes in wasSeen the pointers of those that are here or may yet arrive.
func (w *Warden) blobsOf(commit store.ID, wasSeen map[store.ID]bool) func(snapshot.Place) (store.ID, error) {
	w.mu.Lock()
	remotes := w.remotes
	w.mu.Unlock()
	i := slices.IndexFunc(remotes, func(remote *config.Remote) bool { return remote.Source.ResolvesLFS() })
	return func(file snapshot.Place) (store.ID, error) {
		if i < 0 {
			return file.ID, nil
		}
		found, err := w.repo.lfsFile(remotes[i].Source, commit, file)
		if !found.Pointer.IsZero() && found.Flaw == "" {
			wasSeen[found.Pointer] = !found.Content.IsZero()
		}
		return found.Content, err
	}
}

// isOutdated reports whether an LFS file has arrived that the command lacked.
func (w *Warden) isOutdated(verdict store.Verdict) bool {
	return slices.ContainsFunc(verdict.Lacked.IDs(), func(pointer store.ID) bool { return !w.repo.ledger().Pointers[pointer].IsZero() })
}
