package view

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gitsnap/internal/config"
)

// moduleExtensions are those of the files that Salt syncs.
var moduleExtensions = []string{".py", ".pyx", ".so", ".zip"}

// Module is a file that Salt syncs.
type Module struct {
	Hit
	Type string
	// Shadows holds the files of later layers that have this path and other content.
	Shadows []Hit
}

// moduleType returns the type whose directory would hold a path, or "".
func moduleType(path string) string {
	dir, _, _ := strings.Cut(path, "/")
	if name, found := strings.CutPrefix(dir, "_"); found && slices.Contains(config.ModuleTypes, name) {
		return name
	}
	return ""
}

// displaced returns the directories of one type that the layer's mountpoint
// moves away or its root hides, each placed where Salt looks for it.
func (l Layer) displaced(moduleType string) ([]Layer, error) {
	var parents []string
	if l.mountpoint != "" {
		parents = append(parents, l.root)
	}
	if l.root != "" {
		parents = append(parents, path.Dir(l.root))
	}
	var layers []Layer
	for _, parent := range parents {
		moved, err := l.moved(path.Join(parent, "_"+moduleType), "_"+moduleType)
		if err != nil {
			return nil, err
		}
		layers = append(layers, moved...)
	}
	return layers, nil
}

// withModules follows each layer with its displaced directories of these types, if it syncs them.
func (e Env) withModules(types ...string) (Env, error) {
	layers := make(Env, 0, len(e))
	for _, layer := range e {
		layers = append(layers, layer)
		for _, moduleType := range layer.modules {
			if slices.Contains(types, moduleType) {
				displaced, err := layer.displaced(moduleType)
				if err != nil {
					return nil, err
				}
				layers = append(layers, displaced...)
			}
		}
	}
	return layers, nil
}

// Modules returns what a sync of these types gets. It walks only their directories.
func (e Env) Modules(types []string) ([]Module, error) {
	layers, err := e.withModules(types...)
	if err != nil {
		return nil, err
	}
	var modules []Module
	index := map[string]int{}
	for _, layer := range layers {
		hits, err := layer.moduleFiles(types)
		if err != nil {
			return nil, err
		}
		for _, hit := range hits {
			if i, isTaken := index[hit.Path]; !isTaken {
				index[hit.Path] = len(modules)
				modules = append(modules, Module{Hit: hit, Type: moduleType(hit.Path)})
			} else if modules[i].Blob != hit.Blob {
				modules[i].Shadows = append(modules[i].Shadows, hit)
			}
		}
	}
	return modules, nil
}

// UnservedModules returns the modules that only sync_modules would bring to the top.
func (e Env) UnservedModules() ([]Module, error) {
	var displaced Env
	for _, layer := range e {
		for _, moduleType := range config.ModuleTypes {
			if !slices.Contains(layer.modules, moduleType) {
				layers, err := layer.displaced(moduleType)
				if err != nil {
					return nil, err
				}
				displaced = append(displaced, layers...)
			}
		}
	}
	var unserved []Module
	for _, layer := range displaced {
		hits, err := layer.moduleFiles(config.ModuleTypes)
		if err != nil {
			return nil, err
		}
		for _, hit := range hits {
			// Another entry for the same repository may serve it.
			if served, err := e.find(hit.Path, ownBlob); err != nil {
				return nil, err
			} else if served == nil || served.Blob != hit.Blob {
				unserved = append(unserved, Module{Hit: hit, Type: moduleType(hit.Path)})
			}
		}
	}
	return unserved, nil
}

func (l Layer) moduleFiles(types []string) ([]Hit, error) {
	var parts []Layer
	for _, name := range types {
		if l.mountpoint == "" {
			moved, err := l.moved(path.Join(l.root, "_"+name), "_"+name)
			if err != nil {
				return nil, err
			}
			parts = append(parts, moved...)
		} else if moduleType(l.mountpoint) == name {
			parts = append(parts, l)
		}
	}
	var hits []Hit
	for _, part := range parts {
		content, err := part.Committed(func(string) {}) // the environment's list gives the warnings
		if err != nil {
			return nil, err
		}
		for _, file := range content.Files {
			if slices.Contains(moduleExtensions, path.Ext(file.Path)) {
				hits = append(hits, Hit{file, part})
			}
		}
	}
	return hits, nil
}

// Collision names the file that wins and one that it shadows.
func (h Hit) Collision(loser Hit) string {
	return fmt.Sprintf("salt://%s comes from remote %s (%s), which shadows another version in remote %s (%s)",
		h.Path, h.Layer.remote.Label, h.Source(), loser.Layer.remote.Label, loser.Source())
}
