package doctor

import (
	"fmt"

	"gitsnap/bridge"
	"gitsnap/internal/remotes"
	"gitsnap/internal/store"
	"gitsnap/internal/view"
)

// maxPointersShown is for each entry.
const maxPointersShown = 10

// checkPointers finds files of which minions get the pointer, and not the content. It also meets the LFS files that cannot be had.
func (e *exam) checkPointers() {
	layers := map[string][]view.Layer{}
	for _, env := range e.envs {
		for _, layer := range env.Env {
			layers[layer.Remote().ID] = append(layers[layer.Remote().ID], layer)
		}
	}
	for _, block := range e.Pillar {
		for _, remote := range block {
			for _, layer := range remote.Layers() {
				layers[layer.Remote().ID] = append(layers[layer.Remote().ID], layer)
			}
		}
	}
	for _, remote := range e.Remotes {
		paths, err := servedPointers(remote.Remote, layers[remote.ID])
		if e.unreadable(err) || len(paths) == 0 {
			continue
		}
		fix := "No .gitattributes gives them filter=lfs. Run git lfs track for them, and push that file."
		if remote.Source.Pointers {
			fix = "To serve their content, remove lfs: false from that remote, or gitsnap_lfs: false, and run salt-run gitsnap.reload."
		}
		if len(paths) > maxPointersShown {
			paths = append(paths[:maxPointersShown], "and more")
		}
		e.add(bridge.LevelWarning, "lfs", fmt.Sprintf("remote %s serves Git LFS pointers in the place of these files", remote.Label), fix, paths...)
	}
}

// servedPointers names each path once, and stops when it has more than can be shown.
func servedPointers(remote *remotes.Remote, layers []view.Layer) (paths []string, err error) {
	if len(layers) == 0 {
		return nil, nil
	}
	var trees []store.ID
	for _, layer := range layers {
		trees = append(trees, layer.Tree())
	}
	pointers, err := remote.Mirror.FindPointers(trees)
	if err != nil {
		return nil, remote.Wrap(err)
	}
	walked, named := map[string]bool{}, map[string]bool{}
	for _, layer := range layers {
		if !pointers[layer.Tree()] || walked[layer.ID()] || len(paths) > maxPointersShown {
			continue
		}
		walked[layer.ID()] = true
		content, err := layer.Content(func(string) {})
		if err != nil {
			return nil, err
		}
		for _, file := range content.Files {
			if pointers[file.Blob] && !named[file.Path] {
				named[file.Path], paths = true, append(paths, fmt.Sprintf("%s in %s", file.Path, layer.Ref()))
			}
		}
	}
	return paths, nil
}
