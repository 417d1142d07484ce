package mirror

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gitsnap/internal/store"
	"gitsnap/internal/worker"
)

// Checked is what a check found in one store.
type Checked struct {
	Key, URL              string
	Packs, Objects, Files int
	// Repaired describes what is sound again, and Damaged what is not, each with its fix.
	Repaired, Damaged []string
}

// Check verifies every store in the cache, whichever config it is for, and repairs what it can. Serving goes on.
func (r *Registry) Check() ([]Checked, error) {
	r.upkeep.Lock()
	defer r.upkeep.Unlock()
	keys, err := store.List(r.StoresDir)
	if err != nil {
		return nil, err
	}
	for _, repo := range r.openRepos() {
		keys = append(keys, repo.Key) // its directory may be gone
	}
	slices.Sort(keys)
	var all []Checked
	for _, key := range slices.Compact(keys) {
		if strings.HasSuffix(key, removedSuffix) {
			continue
		}
		r.mu.Lock()
		repo, err := r.repo(key)
		r.mu.Unlock()
		if err != nil {
			all = append(all, Checked{Key: key, Damaged: []string{err.Error()}})
		} else if repo.Manifest() != nil || repo.store.Discarded != nil {
			all = append(all, repo.check())
		}
	}
	return all, nil
}

func (r *Repo) check() Checked {
	checked := Checked{Key: r.Key}
	var mendErr error
	checked.Repaired, mendErr = r.store.Mend()

	damage, err := r.verify(&checked)
	if err == nil && (len(damage) > 0 || r.store.IsDamaged()) {
		r.markDamaged(errors.New("a check found damage"))
		fix := "No config is using this remote, or its login is rejected. Its next fetch repairs that"
		if attempt := r.fetchNow(); attempt != nil {
			fix = fixLost
			if failure := attempt.Wait(); failure != nil {
				fix = "The next good fetch repairs that. This one failed: " + failure.Error()
			}
		}
		var left []string
		left, err = r.verify(&checked)
		for _, what := range left {
			checked.Damaged = append(checked.Damaged, what+". "+fix)
		}
		checked.Repaired = append(checked.Repaired, slices.DeleteFunc(damage, func(what string) bool {
			return err != nil || slices.Contains(left, what)
		})...)
	}

	files, removed, filesErr := r.Objects.Check()
	checked.URL, checked.Files, checked.Repaired = r.url(), files, append(checked.Repaired, removed...)
	for _, err := range []error{mendErr, err, filesErr} {
		if err != nil {
			checked.Damaged = append(checked.Damaged, "the check did not finish: "+worker.AsFailure(err).Error())
		}
	}
	for _, what := range checked.Repaired {
		r.warn("a check repaired this: " + what)
	}
	for _, what := range checked.Damaged {
		r.registry.Log.Error(fmt.Sprintf("remote %s: %s", checked.URL, what))
	}
	return checked
}

// verify describes the damage that only a fetch can repair. Packs that are replaced meanwhile
// look damaged, so fetches wait for a second look if the first one finds anything.
func (r *Repo) verify(checked *Checked) (damage []string, err error) {
	if damage, err = r.verifyOnce(checked); err == nil && len(damage) == 0 {
		return nil, nil
	}
	err = r.inTurn(r.registry.ctx, func() (err error) {
		damage, err = r.verifyOnce(checked)
		return err
	})
	return damage, err
}

func (r *Repo) verifyOnce(checked *Checked) ([]string, error) {
	if r.Manifest() == nil {
		return []string{r.store.Discarded.Error()}, nil
	}
	manifests, _ := r.held()
	names := map[store.ID]string{}
	for _, manifest := range slices.Backward(manifests) {
		for ref, tip := range manifest.Tips() {
			names[tip.Tree] = fmt.Sprintf("commit %s of %q", tip.Commit.Short(), store.ShortName(ref))
		}
	}
	process, err := worker.Start(r.registry.SocketDir, func(what string) { checked.Repaired = append(checked.Repaired, what) })
	if err != nil {
		return nil, err
	}
	defer process.Kill()
	packs := r.packsOf(r.Manifest())
	verdict, err := process.Verify(r.registry.ctx, worker.VerifyRequest{Packs: packs, Trees: sortedIDs(maps.Keys(names))})
	checked.Packs, checked.Objects = len(packs.Names), verdict.Objects
	for _, tree := range verdict.Incomplete {
		verdict.Damaged = append(verdict.Damaged, names[tree]+" is incomplete in the cache")
	}
	return verdict.Damaged, err
}
