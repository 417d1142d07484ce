package store_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/store"
)

func TestARecordWithoutItsChecksumIsDamaged(t *testing.T) {
	type pins struct{ Base string }
	dir := t.TempDir()
	record := store.NewRecord[pins](store.Dir(dir), "pins.json")
	require.NoError(t, record.Write(&pins{"good"}))
	replace := func(name string) (*pins, error) {
		require.NoError(t, store.Dir(dir).WriteBytes(filepath.Join(dir, name), store.Disposable, []byte(`{"Base": "other"}`)))
		return record.Read(func(*pins) bool { return true })
	}

	fromSpare, err := replace("pins.json")
	require.NoError(t, err)
	assert.Equal(t, &pins{"good"}, fromSpare)

	_, err = replace("pins.json.spare")
	assert.ErrorContains(t, err, "pins.json is damaged")
}
