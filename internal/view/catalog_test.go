package view_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestACatalogFindsWhatAWalkOfEveryLayerFinds(t *testing.T) {
	dirs, hits := []string{"", "a/", "b/", "a/b/", "_modules/", "a/_modules/", "link/"}, 0
	for seed := range uint64(200) {
		random, remotes, entries := rand.New(rand.NewPCG(seed, 0)), world{}, []string{}
		for n := range 6 {
			url, commit := fmt.Sprint("/r", n), files{"link": pick(random, "-> a", "-> b", "-> gone")}
			for range 3 {
				commit[pick(random, dirs[:6]...)+pick(random, "f", "g.py")] = url
			}
			for i := range pick(random, 0, 0, 0, 300) {
				commit[fmt.Sprint("wide", i)] = url
			}
			remotes[url] = refs{"heads/master": commit}
			entries = append(entries, fmt.Sprintf("%s: [root: '%s', mountpoint: '%s', sync_modules: %v]",
				url, pick(random, "", "", "a", "link"), pick(random, "", "", "a", "b/c"), pick(random, true, false)))
		}
		catalog, err := remotes.fileserver(t, "gitfs_remotes: ["+strings.Join(entries, ", ")+"]").Catalog("base")
		require.NoError(t, err)

		for range 200 {
			path := pick(random, "", "", "./", "b/c/", "a//") + pick(random, dirs...) + pick(random, "f", "g.py", "wide7")
			walked, err := catalog.Env.Find(path)
			require.NoError(t, err)
			found, err := catalog.Find(path)
			require.NoError(t, err)
			require.Equal(t, walked, found, "seed %d, %s", seed, path)
			if found != nil {
				hits++
			}
		}
	}
	assert.Greater(t, hits, 2000)
}

// watched counts the directories that are read, and fails for one.
type watched struct {
	memory
	reads  int
	broken store.ID
}

func (w *watched) Tree(id store.ID) (snapshot.Tree, error) {
	if w.reads++; id == w.broken {
		return nil, errors.New("unreadable")
	}
	return w.memory.Tree(id)
}

// formulas returns remotes that each have one directory of their own.
func formulas(t *testing.T, count int) ([]view.FileRemote, *watched) {
	objects, all, urls := &watched{memory: newMemory()}, world{}, []string{}
	for n := range count {
		urls = append(urls, fmt.Sprint("/r", n))
		all[urls[n]] = refs{"heads/master": files{fmt.Sprintf("app%d/init.sls", n): "x"}}
	}
	var remotes []view.FileRemote
	for _, remote := range parse(t, "gitfs_remotes: ["+strings.Join(urls, ", ")+"]").Fileserver.Remotes {
		repo := objects.repo(all, remote.Source.URL)
		repo.Objects = objects
		remotes = append(remotes, view.FileRemote{FileRemote: remote, Repo: repo})
	}
	return remotes, objects
}

func TestALookUpReadsOnlyTheRemotesThatMayHaveThePath(t *testing.T) {
	remotes, objects := formulas(t, 200)
	server := view.NewFileserver(remotes, nil)
	readsFor := func(path string) int {
		catalog, err := server.Catalog("base")
		require.NoError(t, err)
		objects.reads = 0
		_, err = catalog.Find(path)
		require.NoError(t, err)
		return objects.reads
	}
	assert.Equal(t, 2, readsFor("app0/init.sls"), "one look-up builds no index")
	for range 10 {
		readsFor("top.sls")
	}

	assert.Equal(t, 2, readsFor("app199/init.sls"))
	assert.Zero(t, readsFor("none/init.sls"))
}

func TestAnUnreadableRemoteFailsOnlyTheLookUpsThatReachIt(t *testing.T) {
	remotes, objects := formulas(t, 3)
	objects.broken = remotes[1].Repo.Refs["refs/heads/master"].Tree
	catalog, err := view.NewFileserver(remotes, nil).Catalog("base")
	require.NoError(t, err)

	for range 20 {
		hit, _ := catalog.Find("app0/init.sls")
		require.NotNil(t, hit)
		_, err := catalog.Find("app2/init.sls")
		require.ErrorContains(t, err, "unreadable")
	}

	objects.broken = store.ID{}
	hit, _ := catalog.Find("app1/init.sls")
	assert.NotNil(t, hit)
}

func TestAFileserverThatBuildsOnAnEarlierOneAnswersAsAFreshOne(t *testing.T) {
	random, objects := rand.New(rand.NewPCG(1, 0)), newMemory()
	var remotes []view.FileRemote
	for _, remote := range parse(t, "gitfs_remotes: [/a, /b: [fallback: master], /c: [all_saltenvs: dev]]").Fileserver.Remotes {
		remotes = append(remotes, view.FileRemote{FileRemote: remote, Repo: objects.repo(world{}, remote.Source.URL)})
	}
	earlier := view.NewFileserver(remotes, nil)
	for version := range 200 {
		remotes = append([]view.FileRemote{}, remotes...)
		pushed, commit := &remotes[random.IntN(len(remotes))], files{"f": fmt.Sprint(version)}
		pushed.Repo = objects.repo(
			world{pushed.Source.URL: {"heads/master": commit, pick(random, "heads/dev", "heads/qa", "tags/v1"): commit}}, pushed.Source.URL)

		built, fresh := view.NewFileserver(remotes, earlier), view.NewFileserver(remotes, nil)

		require.Equal(t, fresh.Envs(), built.Envs())
		for i, remote := range remotes {
			require.Equal(t, fresh.Entry(remote).Summary(), built.Entry(remote).Summary(), "push %d, remote %d", version, i)
		}
		earlier = built
	}
}

func TestASurveyReadsOnlyWhatHasChangedAndCountsTheSame(t *testing.T) {
	objects, commit := &watched{memory: newMemory()}, files{"part3/small/link": "-> ../../part4"}
	for n := range 1000 {
		commit[fmt.Sprintf("part%d/file%d", n%20, n)] = "x"
	}
	limits := parse(t, "gitfs_remotes: [/a]").Fileserver.Remotes[0].Source.Limits
	first := snapshot.NewSurvey(objects, limits, nil)
	before, err := first.Count(objects.write(commit))
	require.NoError(t, err)
	commit["part4/new"] = "x"
	objects.reads = 0

	after, err := snapshot.NewSurvey(objects, limits, first.WorthKeeping()).Count(objects.write(commit))

	require.NoError(t, err)
	assert.Equal(t, before+2, after, "the file, and the same through the link")
	assert.Less(t, objects.reads, 10)
}
