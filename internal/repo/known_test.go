package repo

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/snapshot"
	"gitsnap/internal/store"
)

func TestWhatWasSurveyedCountsOnlyWhileTheFirstPackStays(t *testing.T) {
	packs := func(names ...string) *store.Manifest { return &store.Manifest{Packs: names} }
	large := func(id byte) snapshot.Extents { return snapshot.Extents{{id}: {Paths: surveyAgainBelow}} }
	var s knownTrees

	s.add(packs("a"), large(1))
	s.add(packs("a", "b"), large(2))
	assert.Len(t, s.of(packs("a", "joined")), 2)
	assert.Empty(t, s.of(packs("afresh")))

	s.add(packs("afresh"), large(3))
	assert.Equal(t, large(3), s.of(packs("afresh")))
}
