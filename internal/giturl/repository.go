package giturl

import (
	"net/url"
	"slices"
	"strings"
)

// Repository is the same for the ssh and the https URL of one repository on a forge.
type Repository struct{ Host, Path string }

// Repository drops the login, the port and the .git. Forges also ignore case.
func (a Address) Repository() Repository {
	path := a.Path
	if a.Transport != Local {
		// The scp form is not decoded as a URL is, and Azure DevOps writes a space as %20 there too.
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
		path = strings.ToLower(path)
	}
	return Repository{a.Hostname(), strings.Trim(strings.TrimSuffix(strings.Trim(path, "/"), ".git"), "/")}
}

// ParseRepository reads a URL in any form that a remote may have, or a bare owner/name.
func ParseRepository(text string) Repository {
	if _, address, _, err := Parse(strings.ReplaceAll(text, " ", "%20")); err == nil {
		return address.Repository()
	}
	return Address{Path: text}.Repository()
}

// MayBe compares only the owner and the name. Hosts differ for ssh aliases, mirrors and ssh.github.com,
// and the start of the path does for Bitbucket's /scm and for a forge under a prefix.
func (r Repository) MayBe(other Repository) bool {
	owner, name := r.ownerAndName()
	otherOwner, otherName := other.ownerAndName()
	return name != "" && name == otherName && (owner == otherOwner || owner == "" || otherOwner == "")
}

// ownerAndName gives no owner for Azure DevOps's /_git/, before which the project may be left out.
func (r Repository) ownerAndName() (owner, name string) {
	parts := strings.Split(strings.ToLower(r.Path), "/")
	if len(parts) > 1 && !slices.Contains(parts, "_git") {
		owner = parts[len(parts)-2]
	}
	return owner, parts[len(parts)-1]
}
