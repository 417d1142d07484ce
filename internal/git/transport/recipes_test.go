package transport_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gitsnap/internal/gittest"
	"gitsnap/internal/mirror/mirrortest"
	"gitsnap/internal/process"
)

// cloud is what a recipe of the docs needs around it.
type cloud struct {
	// program is put on the PATH as a shell script, and variables are the master's.
	program, script string
	variables       files
	accepts         func(r *http.Request, user, password string) bool
}

// isSignedForCodeCommit checks Signature Version 4, as CodeCommit takes it in a password.
func isSignedForCodeCommit(r *http.Request, user, password string) bool {
	stamp, signature, _ := strings.Cut(password, "Z")
	day, _, _ := strings.Cut(stamp, "T")
	scope := []string{day, strings.Split(r.Host, ".")[1], "codecommit", "aws4_request"}
	repository := strings.TrimSuffix(strings.TrimSuffix(r.URL.Path, "/info/refs"), "/git-upload-pack")
	request := sha256.Sum256(fmt.Appendf(nil, "GIT\n%s\n\nhost:%s\n\nhost\n", repository, r.Host))
	sum := []byte("AWS4" + "the secret key")
	for _, text := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), request)) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(text))
		sum = mac.Sum(nil)
	}
	return user == "AKIDEXAMPLE%session" && signature == fmt.Sprintf("%x", sum)
}

// The AWS CLI is the real one. The other two stand in for programs that would look for their cloud's network.
func TestTheRecipesInTheDocs(t *testing.T) {
	aws, _ := exec.LookPath("aws")
	hasToken := func(_ *http.Request, user, password string) bool { return user != "" && password == "the-token" }
	for heading, c := range map[string]cloud{
		"AWS CodeCommit": {
			"aws", `AWS_EC2_METADATA_DISABLED=true exec ` + aws + ` "$@"`,
			files{"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "the secret key", "AWS_SESSION_TOKEN": "session"}, isSignedForCodeCommit,
		},
		"Azure DevOps": {
			"az", `test "$* $AZURE_CONFIG_DIR" = "account get-access-token --resource 499b84ac-1321-427f-aa17-267ca6975798 --query accessToken --output tsv /az" &&
				echo the-token`,
			files{"AZURE_CONFIG_DIR": "/az"}, hasToken,
		},
		"Google Secure Source Manager": {
			"git-credential-gcloud.sh", `test "$* $CLOUDSDK_CONFIG" = "get /gcloud" && grep -q '^host=.*\.sourcemanager\.dev$' &&
				printf 'username=salt@example.com\npassword=the-token\n'`,
			files{"CLOUDSDK_CONFIG": "/gcloud"}, hasToken,
		},
	} {
		t.Run(heading, func(t *testing.T) {
			if c.program == "aws" && aws == "" {
				t.Skip("the AWS CLI is not installed")
			}
			recipe := regexp.MustCompile("(?s)### " + heading + "\n.*?```ini\n(.*?)```.*?```yaml\n(.*?(https://\\S+).*?)```").
				FindStringSubmatch(gittest.Content(t, "../../../docs/authentication.md"))
			require.NotNil(t, recipe)
			remote, err := url.Parse(recipe[3])
			require.NoError(t, err)
			gittest.Home(t, files{".gitconfig": recipe[1]})
			t.Setenv("PATH", filepath.Dir(gittest.Script(t, c.program, c.script))+":"+os.Getenv("PATH"))
			for name, value := range c.variables {
				t.Setenv(process.Withhold(name), value)
			}
			forge, options := forgeAs(t, remote.Host)
			forge.Add(remote.Path, files{"f": "1"})
			forge.Use(func(w http.ResponseWriter, r *http.Request, git http.Handler) {
				if user, password, _ := r.BasicAuth(); c.accepts(r, user, password) {
					git.ServeHTTP(w, r)
				} else {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})

			assert.Equal(t, "1", mirrortest.Serve(t, "%s", options+recipe[2]).Read("base", "f"))
		})
	}
}

func TestAHelperGetsOnlyTheVariablesThatItsConfigNames(t *testing.T) {
	seen := gittest.FileWith(t, "")
	gittest.Home(t, files{".gitconfig": "[credential]\nhelper = " + gittest.Script(t, "helper", "env | grep OURS_ | sort > "+seen+"; echo username=a; echo password=b")})
	for _, name := range []string{"OURS_A", "OURS_AB", "OURS_B_1"} {
		t.Setenv(process.Withhold(name), "a b=c")
	}
	forge, options := forgeAs(t, "git.example.com")
	forge.Add("a.git", files{"f": "1"})
	forge.Use(gittest.RequireLogin("a", "b"))
	cache := mirrortest.NewCache(t).Start()

	for _, test := range [][2]string{{"[OURS_A, OURS_B*]", "OURS_A=a b=c\nOURS_B_1=a b=c\n"}, {"[]", ""}} {
		require.Empty(t, cache.Connect(options+"gitfs_remotes: ['https://git.example.com/a.git']\ngitsnap_pass_env: %s", test[0]).Update().Error)
		assert.Equal(t, test[1], gittest.Content(t, seen))
	}
}
