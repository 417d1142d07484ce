package gc

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gitsnap/internal/fault"
	"gitsnap/internal/git"
	"gitsnap/internal/repo"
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

// Check reads all of the store, and repairs what it can. Serving goes on.
func (c *Collector) Check() Checked {
	r := c.repo
	checked := Checked{Key: r.Key}
	var mendErr error
	checked.Repaired, mendErr = r.Store.Mend()

	damage, err := c.findDamage(&checked)
	if err == nil && (len(damage) > 0 || r.Store.IsDamaged()) {
		r.MarkDamaged(errors.New("a check found damage"))
		fix := "No config is using this remote, or its login is rejected. Its next fetch repairs that"
		if attempt := r.FetchNow(); attempt != nil {
			fix = repo.FixLost
			if err := attempt.Wait(); err != nil {
				fix = "The next good fetch repairs that. This one failed: " + err.Error()
			}
		}
		var left []string
		left, err = c.findDamage(&checked)
		for _, what := range left {
			checked.Damaged = append(checked.Damaged, what+". "+fix)
		}
		checked.Repaired = append(checked.Repaired, slices.DeleteFunc(damage, func(what string) bool {
			return err != nil || slices.Contains(left, what)
		})...)
	}

	files, removed, filesErr := r.Objects.Check()
	checked.URL, checked.Files, checked.Repaired = r.URL(), files, append(checked.Repaired, removed...)
	for _, err := range []error{mendErr, err, filesErr} {
		if err != nil {
			checked.Damaged = append(checked.Damaged, "the check did not finish: "+fault.Of(err).Error())
		}
	}
	for _, what := range checked.Repaired {
		r.Warn("a check repaired this: " + what)
	}
	for _, what := range checked.Damaged {
		r.Log.Error(fmt.Sprintf("remote %s: %s", checked.URL, what))
	}
	return checked
}

// findDamage describes the damage that only a fetch can repair. Packs that are replaced meanwhile
// look damaged, so fetches wait for a second look if the first one finds anything.
func (c *Collector) findDamage(checked *Checked) (damage []string, err error) {
	damage, err = c.fsck(checked)
	if err == nil && len(damage) == 0 {
		return nil, nil
	}
	err = c.repo.InTurn(c.repo.Ctx, func() (err error) {
		damage, err = c.fsck(checked)
		return err
	})
	return damage, err
}

func (c *Collector) fsck(checked *Checked) ([]string, error) {
	r := c.repo
	if r.Manifest() == nil {
		return []string{r.Store.Discarded.Error()}, nil
	}
	manifests, _ := c.served()
	names := map[store.ID]string{}
	for _, manifest := range slices.Backward(manifests) {
		for ref, tip := range manifest.Tips() {
			names[tip.Tree] = fmt.Sprintf("commit %s of %q", tip.Commit.Short(), store.ShortName(ref))
		}
	}
	packs := git.Packs{Dir: r.Store.Dir, Names: r.Manifest().Packs}
	found, err := worker.Fsck.Alone(r.Ctx, r.Workers, packs, store.Sorted(maps.Keys(names)))
	checked.Packs, checked.Objects, checked.Repaired = len(packs.Names), found.Objects, append(checked.Repaired, found.Repaired...)
	for _, tree := range found.Incomplete {
		found.Damaged = append(found.Damaged, names[tree]+" is incomplete in the cache")
	}
	return found.Damaged, err
}
