package submodule

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGitmodulesNamesWhatGitClones(t *testing.T) {
	const rest = "path = sub\nurl = ../b\n"
	for name, content := range map[string]string{
		"a Latin-1 comment":            "# caf\xe9\n[submodule \"a\"]\n" + rest,
		"a Latin-1 name":               "[submodule \"caf\xe9\"]\n" + rest,
		"a key on the heading's line":  "[submodule \"a\"] " + rest,
		"a dotted heading":             "[Submodule.A]\npath = sub\n[submodule \"a\"]\nurl = ../b",
		"a continued line":             "[submodule \"a\"]\npath = s\\\nub\nurl = ..\\\r\n/b",
		"escapes in a name":            "[submodule \"a\\\"\\q\"]\n" + rest,
		"quotes in the middle":         "[submodule \"a\"]\npath = s\"u\"b\nurl = ../\"b;c\" ; ours",
		"a key before any heading":     "version = 1\n[submodule \"a\"]\n" + rest,
		"another section":              "[core]\nbare\n[x \"\"]\ny = \"\\t\"\n[submodule \"a\"]\n" + rest,
		"two names for one path":       "[submodule \"a\"]\n" + rest + "[submodule \"z\"]\npath = sub\nurl = ../c",
		"a path that has moved":        "[submodule \"a\"]\n" + rest + "path = elsewhere",
		"a path in two spellings":      "[submodule \"a\"]\n" + rest + "[submodule \"z\"]\npath = sub/\nupdate = none",
		"a heading without a name":     "[submodule \"a\"]\n" + rest + "[submodule]\npath = sub\nupdate = none",
		"a name that climbs":           "[submodule \"a\"]\n" + rest + "[submodule \"../z\"]\npath = sub\nupdate = none",
		"left out":                     "[submodule \"a\"]\n" + rest + "update = none",
		"left out, and then taken":     "[submodule \"a\"]\n" + rest + "update = none\nupdate = rebase",
		"inactive":                     "[submodule \"a\"]\n" + rest + "active = false",
		"below the parent":             "[submodule \"a\"]\npath = sub\nurl = ./b/",
		"up twice":                     "[submodule \"a\"]\npath = sub\nurl = .././../lib/b.git",
		"an scp URL":                   "[submodule \"a\"]\npath = sub\nurl = [git@forge:2222]:b.git",
		"a URL that is an option":      "[submodule \"a\"]\npath = sub\nurl = -b",
		"a path without a value":       "[submodule \"a\"]\npath\nurl = ../b",
		"a bad escape":                 "[submodule \"a\"]\n" + rest + "branch = a\\q",
		"a space before the bracket":   "[submodule \"a\" ]\n" + rest,
		"a conflict after the section": "[submodule \"a\"]\n" + rest + "<<<<<<< HEAD",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			work := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(work, ".gitmodules"), []byte(content), 0o600))
			git := exec.Command("sh", "-ec", `git init -q --template=; git config remote.origin.url "$0"
				git update-index --add --cacheinfo 160000,$1,sub; git submodule -q init; git config --get-regexp ^submodule`,
				parentURL, strings.Repeat("1", 40))
			git.Dir, git.Env = work, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
			settings, gitErr := git.Output()
			_, cloned, _ := strings.Cut(string(settings), ".url ")
			cloned, _, _ = strings.Cut(cloned, "\n")
			if strings.Contains(string(settings), ".update none") {
				cloned = ""
			}

			url, err := urlOfSub(content)

			assert.Equal(t, gitErr == nil, err == nil, "git: %v, gitsnap: %v", gitErr, err)
			assert.Equal(t, cloned, url)
		})
	}
}
