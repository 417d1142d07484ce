package view

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// indexAfter look-ups, an environment is worth an index. Most are only asked for a top file.
	indexAfter = 8
	// maxIndexedNames keeps a wide directory out of the index. Its layer is asked for every path.
	maxIndexedNames = 256
)

// Catalog is an Env for many requests. Its look-ups do not slow down with the number of layers.
type Catalog struct {
	Env
	id      func() string
	index   func() layerIndex
	lookUps atomic.Int64
}

// layerIndex has the positions of the layers that may hold a path, by the path's first name.
type layerIndex struct {
	byName map[string][]int
	others []int
}

func newCatalog(env Env) *Catalog {
	return &Catalog{Env: env, id: sync.OnceValue(env.ID), index: sync.OnceValue(env.index)}
}

// ID is Env.ID.
func (c *Catalog) ID() string { return c.id() }

// Find is Env.Find.
func (c *Catalog) Find(path string) (*Hit, error) {
	if len(c.Env) < 2 || c.lookUps.Add(1) <= indexAfter {
		return c.Env.Find(path)
	}
	path, index := cleanPath(path), c.index()
	name, _, _ := strings.Cut(path, "/")
	positions, isIndexed := index.byName[name]
	if !isIndexed {
		positions = index.others
	}
	candidates := make(Env, len(positions))
	for i, position := range positions {
		candidates[i] = c.Env[position]
	}
	return candidates.Find(path)
}

func (e Env) index() layerIndex {
	index := layerIndex{byName: map[string][]int{}}
	for position, layer := range e {
		names, isKnown := layer.firstNames()
		if !isKnown {
			index.others = append(index.others, position)
			for name, positions := range index.byName {
				index.byName[name] = append(positions, position)
			}
		}
		for _, name := range names {
			if _, isIndexed := index.byName[name]; !isIndexed {
				index.byName[name] = slices.Clone(index.others)
			}
			index.byName[name] = append(index.byName[name], position)
		}
	}
	return index
}

// firstNames returns what the layer's paths may begin with. An error is left for the look-up that reaches the layer.
func (l Layer) firstNames() (names []string, isKnown bool) {
	for _, moduleType := range l.modules {
		names = append(names, "_"+moduleType)
	}
	if l.mountpoint != "" {
		name, _, _ := strings.Cut(l.mountpoint, "/")
		return append(names, name), true
	}
	root, err := l.rootDir()
	if err != nil || !root.IsDir() {
		return nil, false
	}
	tree, err := l.repo.Objects.Tree(root.ID)
	if err != nil || len(tree) > maxIndexedNames {
		return nil, false
	}
	for _, entry := range tree {
		names = append(names, entry.Name)
	}
	return names, true
}
