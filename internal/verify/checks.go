package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/verify/signature"
	"gitsnap/internal/worker"
)

// maxSignatures is how many tips share one call to a worker and one write of the manifest.
const maxSignatures = 256

// checkSignatures returns for each tip why it is refused, or "".
func checkSignatures(ctx context.Context, r *repo.Repo, trust signature.Trust, tips []store.Tip) ([]string, error) {
	if !trust.AreRequired() {
		return make([]string, len(tips)), nil
	}
	return repo.Read(ctx, r, worker.CheckSignatures, git.SignaturesRequest{Trust: trust, Tips: tips})
}

// DropUnsigned takes out of tips those that no key of signers has signed.
func DropUnsigned(ctx context.Context, r *repo.Repo, signers config.Signers, tips map[string]store.Tip) error {
	trust := signature.Load(signers)
	for names := range slices.Chunk(slices.Collect(maps.Keys(tips)), maxSignatures) {
		batch := make([]store.Tip, len(names))
		for i, name := range names {
			batch[i] = tips[name]
		}
		refusals, err := checkSignatures(ctx, r, trust, batch)
		if err != nil {
			return err
		}
		for i, name := range names {
			if refusals[i] != "" {
				delete(tips, name)
			}
		}
	}
	return nil
}

// validate runs the command. Its result says nothing of the signature.
func (v *Verifier) validate(tip store.Tip) (store.CheckResult, error) {
	r, wasSeen := v.repo, map[store.ID]bool{}
	failed, output, err := runCommand(v.ctx, v.checks(), candidate{Repo: r, tip: tip, blobOf: v.blobsOf(tip.Commit, wasSeen)})
	if err != nil {
		return store.CheckResult{}, err
	}
	lacked := slices.DeleteFunc(slices.Collect(maps.Keys(wasSeen)), func(pointer store.ID) bool { return wasSeen[pointer] })
	result := store.CheckResult{Validated: failed == "", Lacked: store.ListOf(lacked...), Output: output}
	if !result.Validated {
		result.Refusal = fmt.Sprintf("validate failed (%s). salt-run gitsnap.status shows its output. "+
			"Push a fix, or if the command was at fault, run salt-run gitsnap.update recheck=True", failed)
		return result, nil
	}
	return result, r.Store.NoteValidatedLFS(v.policy, wasSeen)
}

// blobsOf gives the command the content of LFS files, and notes in wasSeen the pointers of those that are here or may yet arrive.
func (v *Verifier) blobsOf(commit store.ID, wasSeen map[store.ID]bool) func(snapshot.Place) (store.ID, error) {
	entries := v.allEntries()
	i := slices.IndexFunc(entries, func(remote *config.Remote) bool { return remote.Source.ResolvesLFS() })
	return func(file snapshot.Place) (store.ID, error) {
		if i < 0 {
			return file.ID, nil
		}
		found, err := v.repo.LFSFile(entries[i].Source, commit, file)
		if !found.Pointer.IsZero() && found.Fault == "" {
			wasSeen[found.Pointer] = !found.Content.IsZero()
		}
		return found.Content, err
	}
}

// isOutdated reports whether an LFS file has arrived that the command lacked.
func (v *Verifier) isOutdated(result store.CheckResult) bool {
	return slices.ContainsFunc(result.Lacked.IDs(), func(pointer store.ID) bool { return !v.repo.Store.Dependencies().Pointers[pointer].IsZero() })
}
