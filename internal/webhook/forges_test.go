package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"
)

// The forges are mocked here from their published documentation, with the fields that name a repository.

const (
	secret     = "It's a Secret to Everybody"
	signingKey = "thirty-two bytes of signing key!"
)

var signingToken = "whsec_" + base64.StdEncoding.EncodeToString([]byte(signingKey))

type headers map[string]string

type hook struct {
	headers headers
	body    string
}

func sum(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func inHex(key, text string) string { return hex.EncodeToString(sum(key, text)) }

func asForm(payload string) string { return url.Values{"payload": {payload}}.Encode() }

const gitHubPush = `{"ref": "refs/heads/main", "repository": {"name": "States", "full_name": "Ops/States",
	"clone_url": "https://forge.example.com/Ops/States.git", "ssh_url": "git@forge.example.com:Ops/States.git"}}`

func gitHub(key, event, body string) hook {
	return hook{headers{
		"X-GitHub-Event": event, "X-Hub-Signature-256": "sha256=" + inHex(key, body), "X-Hub-Signature": "sha1=" + strings.Repeat("0", 40),
	}, body}
}

func gitea(name, key, body string) hook {
	return hook{headers{"X-" + name + "-Event": "push", "X-" + name + "-Signature": inHex(key, gitHubPush)}, body}
}

const gitLabPush = `{"object_kind": "push", "event_name": "push", "project": {"path_with_namespace": "all/ops/states",
	"git_http_url": "https://forge.example.com/all/ops/states.git", "git_ssh_url": "git@forge.example.com:all/ops/states.git"},
	"repository": {"name": "states", "url": "git@forge.example.com:all/ops/states.git"}}`

func gitLab(key, event, body string) hook {
	return hook{headers{"X-Gitlab-Event": event, "X-Gitlab-Token": key}, body}
}

func bitbucket(key, event, body string) hook {
	return hook{headers{"X-Event-Key": event, "X-Hub-Signature": "sha256=" + inHex(key, body)}, body}
}

func azure(key, event string) hook {
	return hook{
		headers{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+key))},
		`{"eventType": "` + event + `", "resource": {"repository": {"name": "Our States", "project": {"name": "Ops"},
			"url": "https://dev.azure.com/acme/_apis/git/repositories/278d5cd2",
			"remoteUrl": "https://acme@dev.azure.com/acme/Ops/_git/Our%20States"}}}`,
	}
}

// forge makes a push hook with a secret, for a repository that a config may have under any of urls.
type forge struct {
	push func(key string) hook
	urls []string
}

var usualURLs = []string{
	"https://forge.example.com/ops/states", "https://user:token@forge.example.com/ops/states.git/", "git@forge.example.com:ops/states.git",
	"ssh://git@ssh.example.com:443/ops/states.git", "deploy-key-alias:ops/states",
}

var forges = map[string]forge{
	"GitHub":            {func(key string) hook { return gitHub(key, "push", gitHubPush) }, usualURLs},
	"GitHub, as a form": {func(key string) hook { return gitHub(key, "push", asForm(gitHubPush)) }, usualURLs},
	"Gitea":             {func(key string) hook { return gitea("Gitea", key, gitHubPush) }, usualURLs},
	"Gitea, as a form":  {func(key string) hook { return gitea("Gitea", key, asForm(gitHubPush)) }, usualURLs},
	"Forgejo":           {func(key string) hook { return gitea("Forgejo", key, gitHubPush) }, usualURLs},
	"GitLab":            {func(key string) hook { return gitLab(key, "Push Hook", gitLabPush) }, []string{"git@forge.example.com:all/ops/states.git"}},
	"GitLab, a tag":     {func(key string) hook { return gitLab(key, "Tag Push Hook", gitLabPush) }, usualURLs},
	"GitLab, a system hook": {func(key string) hook {
		return gitLab(key, "System Hook", strings.Replace(gitLabPush, `"object_kind": "push", "event_name": "push"`, `"event_name": "repository_update"`, 1))
	}, usualURLs},
	"GitLab, a signing token": {func(key string) hook {
		if key == secret {
			key = signingKey
		}
		signature := base64.StdEncoding.EncodeToString(sum(key, "d4a1.1700000000."+gitLabPush))
		return hook{headers{
			"X-Gitlab-Event": "Push Hook", "webhook-id": "d4a1", "webhook-timestamp": "1700000000", "webhook-signature": "v1,b2xk v1," + signature,
		}, gitLabPush}
	}, usualURLs},
	"Bitbucket Cloud": {func(key string) hook {
		return bitbucket(key, "repo:push", `{"push": {"changes": []}, "repository": {"name": "Our States", "full_name": "ops/states",
			"project": {"key": "INFRA"}, "links": {"html": {"href": "https://bitbucket.org/ops/states"}}}}`)
	}, []string{"git@bitbucket.org:ops/states.git", "https://bitbucket.org/ops/states.git"}},
	"Bitbucket Data Center": {func(key string) hook {
		return bitbucket(key, "repo:refs_changed", `{"eventKey": "repo:refs_changed", "repository": {"slug": "states", "project": {"key": "OPS"}}}`)
	}, []string{"ssh://git@forge.example.com:7999/ops/states.git", "https://forge.example.com/bitbucket/scm/ops/states.git"}},
	"Azure DevOps": {func(key string) hook { return azure(key, "git.push") }, []string{
		"git@ssh.dev.azure.com:v3/acme/Ops/Our%20States", "https://dev.azure.com/acme/Ops/_git/Our%20States",
		"https://acme.visualstudio.com/DefaultCollection/_git/Our%20States",
	}},
}
