package gittest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// GitHubAppID is that of the one app that a GitHub knows.
const GitHubAppID = "Iv1.0123abcd"

// GitHub is a mock, made from GitHub's docs, of the API for apps. It guards a Forge's repositories, except those of the owner "public".
type GitHub struct {
	// KeyFile holds the app's private key.
	KeyFile string

	key *rsa.PrivateKey
	mu  sync.Mutex
	// installed has the installation of each owner/name, and tokens that of each valid token.
	installed, tokens map[string]int
	life              time.Duration
	made              int
}

var appKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// NewGitHub answers at /api/v3 as GitHub Enterprise Server does, and at any host that starts with "api.".
func NewGitHub(t *testing.T, forge *Forge) *GitHub {
	key, err := appKey()
	require.NoError(t, err)
	g := &GitHub{key: key, installed: map[string]int{}, tokens: map[string]int{}, life: time.Hour}
	g.KeyFile = FileWith(t, asPEM("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
	forge.Use(g.Serve)
	return g
}

// Install adds repositories to an installation. The number 0 takes them out.
func (g *GitHub) Install(installation int, repositories ...string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, name := range repositories {
		g.installed[name] = installation
	}
}

// Revoke ends all tokens, and gives later ones this life.
func (g *GitHub) Revoke(life time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.tokens)
	g.life = life
}

// TokensMade counts them.
func (g *GitHub) TokensMade() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.made
}

// Serve is the Middleware.
func (g *GitHub) Serve(w http.ResponseWriter, r *http.Request, git http.Handler) {
	if path, isAPI := strings.CutPrefix(r.URL.Path, "/api/v3"); isAPI != strings.HasPrefix(r.Host, "api.") {
		// A clock that is a day ahead shows that a token's end is not held against the client's.
		now := time.Now().Add(24 * time.Hour)
		status, answer := g.api(r, path, now)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(answer)
	} else if status := g.access(r); status != http.StatusOK {
		w.Header().Set("WWW-Authenticate", `Basic realm="GitHub"`)
		w.WriteHeader(status)
	} else {
		git.ServeHTTP(w, r)
	}
}

func (g *GitHub) access(r *http.Request) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	repository, _, _ := strings.Cut(r.URL.Path[1:], ".git/")
	user, token, _ := r.BasicAuth()
	switch {
	case strings.HasPrefix(repository, "public/"), strings.HasPrefix(repository, "storage/"):
	case user != "x-access-token" || g.tokens[token] == 0:
		return http.StatusUnauthorized
	case g.tokens[token] != g.installed[repository]:
		return http.StatusNotFound
	}
	return http.StatusOK
}

func (g *GitHub) api(r *http.Request, path string, now time.Time) (status int, answer map[string]any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	between := func(start, end string) string { return strings.TrimSuffix(strings.TrimPrefix(path, start), end) }
	installation, err := strconv.Atoi(between("/app/installations/", "/access_tokens"))
	var asked struct{ Permissions map[string]string }
	switch found := g.installed[between("/repos/", "/installation")]; {
	case !g.isSigned(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")):
		return http.StatusUnauthorized, map[string]any{"message": "A JSON web token could not be decoded: " + r.Header.Get("Authorization")}
	case r.Method == http.MethodGet && found != 0:
		return http.StatusOK, map[string]any{"id": found}
	case r.Method != http.MethodPost || err != nil:
		return http.StatusNotFound, map[string]any{"message": "Not Found"}
	case json.NewDecoder(r.Body).Decode(&asked) != nil || len(asked.Permissions) != 1 || asked.Permissions["contents"] != "read":
		return http.StatusUnprocessableEntity, map[string]any{"message": "The permissions requested are not granted to this installation."}
	}
	token := "ghs_" + rand.Text()
	g.tokens[token] = installation
	g.made++
	return http.StatusCreated, map[string]any{"token": token, "expires_at": now.Add(g.life).UTC().Format(time.RFC3339)}
}

// isSigned checks a JSON web token without the library that made it.
func (g *GitHub) isSigned(token string) bool {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct {
		Alg, Iss string
		Iat, Exp int64
	}
	for _, part := range parts[:2] {
		decoded, _ := base64.RawURLEncoding.DecodeString(part)
		_ = json.Unmarshal(decoded, &claims)
	}
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
	return rsa.VerifyPKCS1v15(&g.key.PublicKey, crypto.SHA256, sum[:], signature) == nil &&
		claims.Alg == "RS256" && claims.Iss == GitHubAppID && 0 < claims.Iat && claims.Iat <= now && now < claims.Exp && claims.Exp <= now+600
}
