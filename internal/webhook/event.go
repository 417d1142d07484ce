package webhook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
)

type eventKind int

const (
	otherEvent eventKind = iota
	pushEvent
	pingEvent
)

type event struct {
	kind eventKind
	// repositories has each URL or owner/name that the payload gives for its repository.
	repositories []string
}

var eventKinds = map[string]eventKind{
	// A script names no event.
	"": pushEvent,
	// GitHub, Gitea and Forgejo
	"push": pushEvent, "create": pushEvent, "delete": pushEvent, "ping": pingEvent,
	// GitLab, and the names in its system hooks
	"Push Hook": pushEvent, "Tag Push Hook": pushEvent, "tag_push": pushEvent, "repository_update": pushEvent,
	// Bitbucket Cloud, and Data Center
	"repo:push": pushEvent, "repo:refs_changed": pushEvent, "mirror:repo_synchronized": pushEvent, "diagnostics:ping": pingEvent,
	// Azure DevOps
	"git.push": pushEvent,
}

var repositoryFields = []string{
	// GitHub, Gitea and Forgejo; Bitbucket Cloud has the last too
	"repository.clone_url", "repository.ssh_url", "repository.full_name",
	// GitLab
	"project.git_http_url", "project.git_ssh_url",
	// Azure DevOps
	"resource.repository.remoteUrl",
}

func eventName(header http.Header) string {
	return cmp.Or(header.Get("X-Forgejo-Event"), header.Get("X-Gitea-Event"), header.Get("X-GitHub-Event"),
		header.Get("X-Gitlab-Event"), header.Get("X-Event-Key"))
}

func looksLikeAHook(header http.Header) bool {
	return eventName(header) != "" || header.Get("Authorization") != ""
}

// parseEvent takes a payload that is empty, or was too long to keep, for one that names no repository.
func parseEvent(d delivery) (event, error) {
	var payload map[string]any
	if content := bytes.TrimSpace(bytes.TrimPrefix(d.payload, []byte("\ufeff"))); len(content) > 0 && json.Unmarshal(content, &payload) != nil {
		return event{}, errors.New("a hook's body is not a JSON object. Set its content type to application/json at the forge")
	}
	name := eventName(d.header)
	if name == "" || name == "System Hook" {
		name = cmp.Or(text(payload, "eventType"), text(payload, "event_name"), text(payload, "object_kind"))
	}
	e := event{kind: eventKinds[name]}
	for _, field := range repositoryFields {
		e.repositories = append(e.repositories, text(payload, field))
	}
	// Bitbucket Data Center gives no URL in some releases.
	if project, slug := text(payload, "repository.project.key"), text(payload, "repository.slug"); project != "" && slug != "" {
		e.repositories = append(e.repositories, project+"/"+slug)
	}
	e.repositories = slices.DeleteFunc(e.repositories, func(name string) bool { return name == "" })
	return e, nil
}

// text returns the string at a dotted path, or "". Forges give one name to values of different types.
func text(value any, path string) string {
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	found, _ := value.(string)
	return found
}
