package bounded_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gitsnap/internal/bounded"
)

func TestTheLeastRecentlyUsedGoUntilTheRestFit(t *testing.T) {
	cache := bounded.New[string](10, func(text string) int { return len(text) })
	add := func(key string, cost int) { cache.Add(key, strings.Repeat("x", cost)) }
	add("a", 4)
	add("b", 3)
	add("c", 3)
	add("c", 3)
	assert.Equal(t, []string{"a", "b", "c"}, cache.Keys(), "a replaced value is paid for once")

	cache.Get("a")
	add("d", 5)
	assert.Equal(t, []string{"a", "d"}, cache.Keys())

	add("huge", 99)
	assert.Equal(t, []string{"huge"}, cache.Keys())

	cache.Remove("huge")
	add("e", 5)
	add("f", 5)
	assert.Equal(t, []string{"e", "f"}, cache.Keys())
}
