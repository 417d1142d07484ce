package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
	"go.yaml.in/yaml/v3"

	"gitsnap/internal/config"
	"gitsnap/internal/gittest"
	"gitsnap/internal/giturl"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	withSize := func(text string) *config.Config {
		return config.Parse(gittest.Options(t, "{gitfs_remotes: [/a], gitsnap_max_file_size: %s}", text))
	}
	for text, want := range map[string]config.Size{
		"2048": 2048, "'2048'": 2048, "5k": 5 << 10, "500MB": 500 << 20, "1.5 GiB": 3 << 29, "' 2g '": 2 << 30, "1.0e+9": 1e9,
		"0": config.DefaultLimits.FileSize, "null": config.DefaultLimits.FileSize,
	} {
		parsed := withSize(text)
		require.NoError(t, parsed.FileserverErr, text)
		assert.Equal(t, want, parsed.Fileserver.Remotes[0].Source.Limits.FileSize, text)
	}
	for _, text := range []string{"500", "-1", "big", "5 parsecs", "1.2.3M", "9999T", "true", "[1]"} {
		assert.ErrorContains(t, withSize(text).FileserverErr, "gitsnap_max_file_size must be a size from 1 KiB to 1 TiB, such as 4 GiB", text)
	}
}

func TestOnlyALimitThatDiffersGivesAnotherStore(t *testing.T) {
	key := func(options string) string {
		return config.Parse(gittest.Options(t, "{gitfs_remotes: [/a], %s}", options)).Fileserver.Remotes[0].Source.StoreKey()
	}
	assert.Equal(t, key(""), key("gitsnap_max_tree_depth: 256, gitsnap_max_pack_size: 16G"))
	for _, name := range []string{"tree_depth: 9", "refs: 9", "file_size: 9M", "pack_size: 9M", "message_size: 9M"} {
		assert.NotEqual(t, key(""), key("gitsnap_max_"+name), name)
	}
}

// FuzzParse holds that any options give an error or remotes that are safe to use, and the same each time.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"gitfs_remotes: [/a, 'git@h:a', {'https://u:p@h/a': [root: /x/, mountpoint: 'salt://m', saltenv: [dev: [ref: d]]]}]",
		"{gitfs_remotes: ['ssh://h:22/~a': {refspecs: ['+refs/a/*:refs/tags/*'], max_refs: 5}], gitfs_saltenv_whitelist: ['[a-', '*']}",
		"{ext_pillar: [['__env__ git://h/a', {'b file:///a': [env: x, depth: 1]}]], gitsnap_max_message_size: 1M}",
		"{on_demand: ['master https://h/a'], gitsnap_on_demand_trust: 'https://h', run: x, gitsnap_auto_sync: [base]}",
		"{gitfs_remotes: [[], 1, null, {}], file_ignore_regex: ['('], gitsnap_file_ignore: true, hash_type: 5, file_buffer_size: .nan}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		typed, options := map[string]any{"fileserver_backend": "gitsnap"}, map[string]any{}
		if yaml.Unmarshal([]byte(text), &typed) != nil {
			t.Skip()
		}
		if encoded, err := msgpack.Marshal(typed); err != nil || msgpack.Unmarshal(encoded, &options) != nil {
			t.Skip("no shim can send that")
		}

		parsed, again := config.Parse(options), config.Parse(options)

		require.Equal(t, fmt.Sprint(parsed.FileserverErr, parsed.PillarErr), fmt.Sprint(again.FileserverErr, again.PillarErr))
		for i, remote := range parsed.Remotes() {
			source := remote.Source
			require.Equal(t, source.StoreKey(), again.Remotes()[i].Source.StoreKey())
			require.Positive(t, min(int64(remote.Interval), int64(source.Timeout), remote.Policy.MaxEntries, source.Limits.Refs))
			if source.Address.Transport == giturl.SSH || source.Address.Transport == giturl.Local {
				require.NotRegexp(t, `^-`, source.Address.Host)
				require.NotRegexp(t, `^-`, source.Address.Path)
			}
		}
		for _, remote := range parsed.Fileserver.Remotes {
			require.Positive(t, parsed.Fileserver.ChunkSize)
			require.NotRegexp(t, `^/|(^|/)\.\.(/|$)`, remote.Env("base").Root)
			remote.Filter.Allows("base")
		}
	})
}
