package mirror_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
)

func TestRefspecsTakeWhatTheyDoInGit(t *testing.T) {
	t.Parallel()
	repo := gittest.NewRepo(t, files{"f": "first"})
	first := repo.Head()
	for _, branch := range []string{"master", "wip/a", "wip/b", "a-old", "topic"} {
		repo.Commit(branch, files{"f": branch})
	}
	repo.Git("tag", "-a", "-m", "v1", "v1", first)
	repo.Git("tag", "v2", "a-old")
	repo.Git("update-ref", "refs/pull/7/head", "topic")
	repo.Git("update-ref", "refs/remotes/up/main", "wip/a")
	const branches, tags = "+refs/heads/*:refs/remotes/origin/* ", "+refs/tags/*:refs/tags/* "
	cache := mirrortest.NewCache(t).Start()

	for _, refspecs := range []string{
		branches + "^refs/heads/wip/*", "^refs/heads/topic ^refs/*-old ^*/v2 " + branches + tags, branches + "^topic",
		"topic:refs/remotes/origin/master ^refs/heads/topic " + tags,
		"+refs/pull/*/head:refs/remotes/origin/pr-* refs/heads/*-old:refs/tags/old/*", "+refs/*:refs/*",
		"topic:refs/remotes/origin/master", "heads/topic:remotes/origin/master", "v1:refs/tags/one", "tags/v2:tags/two",
		"v2:refs/remotes/origin/master", "pull/7/head:refs/remotes/origin/pr", "up/main:refs/remotes/origin/main",
		"HEAD:refs/remotes/origin/default", ":refs/remotes/origin/default", first + ":refs/remotes/origin/master",
		"topic refs/heads/a-old: master:master " + tags,
	} {
		clone := gittest.NewRepo(t, nil)
		for refspec := range strings.FieldsSeq(refspecs) {
			clone.Git("config", "--add", "remote.origin.fetch", refspec)
		}
		clone.Git("-c", "remote.origin.url="+repo.Path, "fetch", "-q", "--no-tags", "origin")
		byGit := clone.Git("for-each-ref", "--format=%(refname) %(objectname)", "refs/remotes/origin", "refs/tags")
		options := fmt.Sprintf("gitfs_remotes: [%q: [refspecs: ['%s']]]", repo.Path, strings.Join(strings.Fields(refspecs), "', '"))
		if !assert.NoError(t, config.Parse(gittest.Options(t, "%s", options)).FileserverErr) {
			continue
		}

		m := cache.Connect("%s", options)

		if assert.Empty(t, m.Update().Error, refspecs) {
			var taken []string
			for name, tip := range m.Mirror.Manifest().Refs {
				taken = append(taken, strings.Replace(name, "refs/heads/", "refs/remotes/origin/", 1)+" "+tip.Object.String())
			}
			assert.ElementsMatch(t, strings.Split(byGit, "\n"), taken, refspecs)
		}
	}
}

func TestRefspecsThatGitRefusesOrThatDoNothing(t *testing.T) {
	parse := func(refspec string) *config.Config {
		return config.Parse(gittest.Options(t, "gitfs_remotes: [/a: [refspecs: ['refs/tags/*:refs/tags/*', %q]]]", refspec))
	}
	for _, refspec := range []string{"^", "^refs/heads/a:refs/tags/a", "+^refs/heads/a", "^refs/*/*", "refs/heads/*", "refs/heads/a refs/tags/a"} {
		assert.ErrorContains(t, parse(refspec).FileserverErr, "is malformed", refspec)
	}
	for refspec, warning := range map[string]string{"^wip/*": "Write it like ^refs/heads/", "topic": "only refs mapped under"} {
		require.NoError(t, parse(refspec).FileserverErr)
		assert.Contains(t, fmt.Sprint(parse(refspec).Warnings), warning)
	}
}
