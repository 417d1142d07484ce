package git_test

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gitsnap/internal/git"
)

var pieces = []string{
	"[a]", "[A.b]", "[a \"B.c\"]", "[a.B \"c\"]", "[a\t\"\\\"\\x\"]", "[a \"\"]", "[a ]", "[", "]", "\n", "\n", "\n", "\r\n", "\r", " ", "\t",
	"k = v", "K-1=", "\nk=", "\nk=", "k", "1", "=", "\"", "\"a ;b\"", "\\\n", "\\\r\n", "\\n", "\\b", "\\\\", "\\\"", "\\x", "\\", "#", "; c", "\xe9", "\x00", "\ufeff", ".", "_",
}

// FuzzSettings holds that a file is read as git config reads it.
func FuzzSettings(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		var content strings.Builder
		content.WriteString([]string{"", "\ufeff", "[s]\nk = ", "[s]k=a"}[random.IntN(4)])
		for range 1 + random.IntN(6) {
			content.WriteString(pieces[random.IntN(len(pieces))])
		}
		f.Add(content.String())
	}
	// Before 2.45, git makes spaces of these.
	blanks := strings.NewReplacer("\t", " ", "\r", " ")
	f.Fuzz(func(t *testing.T, content string) {
		cmd := exec.Command("git", "config", "--file", "-", "--no-includes", "--null", "--list")
		cmd.Dir, cmd.Stdin = "/", strings.NewReader(content)
		listed, gitErr := cmd.Output()

		values, _, err := git.ParseSettings([]byte(content))

		require.Equal(t, gitErr == nil, err == nil, "%q", content)
		if err != nil || strings.Contains(content, "\x00") && strings.Contains(content, "\"") {
			return // git cuts a name at a NUL in its subsection
		}
		want, got := map[git.Setting]string{}, map[git.Setting]string{}
		for item := range strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == 0 }) {
			name, value, _ := strings.Cut(item, "\n")
			dot := strings.LastIndex(name, ".")
			section, subsection, _ := strings.Cut(name[:max(dot, 0)], ".")
			want[git.Setting{Section: section, Subsection: subsection, Key: name[dot+1:]}] = blanks.Replace(value)
		}
		for name, value := range values {
			got[name] = blanks.Replace(value)
		}
		require.Equal(t, want, got, "%q", content)
	})
}
