package gittest

import (
	"fmt"
	"testing"

	"go.yaml.in/yaml/v3"
)

// Options reads a master's config, formatted with args, as a shim would send
// it: with the fileserver backend on, and ext_pillar as a list of gitsnap blocks.
func Options(t testing.TB, format string, args ...any) map[string]any {
	t.Helper()
	options := map[string]any{"fileserver_backend": []any{"gitsnap"}}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), &options); err != nil {
		t.Fatal(err)
	}
	return options
}
