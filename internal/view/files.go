package view

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"gitsnap/internal/config"
	"gitsnap/internal/snapshot"
)

// Env is an environment's layers. The first that has a file serves it.
type Env []Layer

// Hit is a file and the layer that serves it.
type Hit struct {
	snapshot.File
	Layer Layer
}

// Listing is the union of an environment's layers, sorted.
type Listing struct {
	Files, Dirs []string
	Links       map[string]string
}

// Size is roughly the bytes that it takes in a cache.
func (l Listing) Size() int {
	size := 200 + 200*len(l.Links)
	for _, paths := range [][]string{l.Files, l.Dirs} {
		for _, path := range paths {
			size += 24 + len(path)
		}
	}
	return size
}

// ID is the same for two environments only if their content is.
func (e Env) ID() string {
	sum := sha256.New()
	for _, layer := range e {
		sum.Write([]byte(layer.ID() + "\n"))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// cleanPath returns "" for a path that can name no file.
func cleanPath(path string) string {
	names := strings.Split(path, "/")
	if names[0] == "" || names[len(names)-1] == "" || slices.Contains(names, "..") {
		return ""
	}
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." }), "/")
}

// Find returns nil for a miss, and fails for an LFS file that cannot be had. path comes from a minion and may be anything.
func (e Env) Find(path string) (*Hit, error) { return e.find(path, Layer.blobOf) }

func (e Env) find(path string, blobOf blobFunc) (*Hit, error) {
	path = cleanPath(path)
	if path == "" {
		return nil, nil
	}
	layers, err := e.withModules(moduleType(path))
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		found, err := layer.find(path)
		if err != nil {
			return nil, err
		}
		if !found.IsFile() {
			continue
		}
		blob, err := blobOf(layer, found)
		if err != nil {
			return nil, layer.Wrap(err)
		}
		return &Hit{snapshot.File{Path: path, Mode: found.Mode, Blob: blob}, layer}, nil
	}
	return nil, nil
}

// Source returns the file's path in its repository.
func (h Hit) Source() string { return h.Layer.source(h.Path) }

// List walks every layer.
func (e Env) List(warn Warn) (Listing, error) {
	e, err := e.withModules(config.ModuleTypes...)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Links: map[string]string{}}
	served := map[string]bool{}
	for i, layer := range e {
		content, err := layer.Committed(warn)
		if err != nil {
			return Listing{}, err
		}
		for path, text := range content.Links {
			if _, isLink := listing.Links[path]; !isLink && !served[path] {
				listing.Links[path] = text
			}
		}
		for _, file := range content.Files {
			if i+1 < len(e) {
				served[file.Path] = true
			}
			listing.Files = append(listing.Files, file.Path)
		}
		// As in stock, a dangling link is listed, so that file.recurse reports it.
		listing.Files = append(listing.Files, content.Dangling...)
		listing.Dirs = append(listing.Dirs, content.Dirs...)
	}
	slices.Sort(listing.Files)
	slices.Sort(listing.Dirs)
	listing.Files, listing.Dirs = slices.Compact(listing.Files), slices.Compact(listing.Dirs)
	return listing, nil
}
