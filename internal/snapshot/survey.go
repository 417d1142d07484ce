package snapshot

import (
	"maps"
	"math"
	"slices"

	"gitsnap/internal/config"
	"gitsnap/internal/fault"
	"gitsnap/internal/store"
)

const (
	// maxSteps bounds the work of following one commit's symlinks, to about a second.
	maxSteps = 8_000_000
	// pathOverhead is what the wire adds to each path of a list.
	pathOverhead = 5
	// worthKeeping is the number of paths from which a tree is slower to read than to remember.
	worthKeeping = 16
)

// Survey measures commits before they are served. It visits each distinct tree
// once, so a tiny repository that expands to billions of paths costs no more than its size.
type Survey struct {
	// MentionsLFS is asked about each AttributesFile, unless it is nil.
	MentionsLFS func(blob store.ID) (bool, error)

	objects Reader
	limits  config.Limits
	// known comes from earlier surveys, and measured is what this one has added.
	known, measured Extents
}

// Extent is what lies under a tree, with its links not followed.
type Extent struct {
	Paths, Bytes int64
	Height       int
	HasLinks     bool
	// HasLFS says that some attributes mention LFS.
	HasLFS bool
}

// Extents describes trees that a Survey has found sound.
type Extents map[store.ID]Extent

// NewSurvey returns a Survey, which passes on the errors of objects. It does not read the trees that are known.
func NewSurvey(objects Reader, limits config.Limits, known Extents) *Survey {
	return &Survey{objects: objects, limits: limits, known: known, measured: Extents{}}
}

// WorthKeeping returns those of the trees that it has read which are large enough to slow a later Survey.
func (s *Survey) WorthKeeping() Extents {
	large := maps.Clone(s.measured)
	maps.DeleteFunc(large, func(_ store.ID, e Extent) bool { return e.Paths < worthKeeping })
	return large
}

// Count returns how many paths a commit lists, those behind links to directories too. Its error may be a BadCommit.
func (s *Survey) Count(tree store.ID) (paths int64, err error) {
	whole, err := s.measure(tree, 0)
	if err == nil && whole.Paths < maxSteps {
		links := &linkSurvey{Survey: s, trees: map[store.ID]Tree{}, targets: map[store.ID]string{}}
		whole, err = links.expand(Top(tree), nil)
	}
	if err == nil && whole.Bytes > int64(s.limits.MessageSize) {
		err = fault.OverLimit("max_message_size", "the list of its %d paths takes more than %v", whole.Paths, s.limits.MessageSize)
	}
	return whole.Paths, err
}

// HasLFS is that of a tree that has been counted.
func (s *Survey) HasLFS(tree store.ID) bool { return s.known[tree].HasLFS || s.measured[tree].HasLFS }

func (e *Extent) add(name string, below Extent) {
	const most = math.MaxInt64 >> 2
	e.Paths = min(e.Paths+1+below.Paths, math.MaxUint32)
	e.Bytes = min(e.Bytes+pathOverhead+int64(len(name)+1)*(1+below.Paths)+below.Bytes, most)
	e.Height = max(e.Height, below.Height)
	e.HasLinks, e.HasLFS = e.HasLinks || below.HasLinks, e.HasLFS || below.HasLFS
}

func (s *Survey) checkDepth(depth int) error {
	if depth > s.limits.TreeDepth {
		return fault.OverLimit("max_tree_depth", "its directories nest more than %d deep", s.limits.TreeDepth)
	}
	return nil
}

func (s *Survey) measure(id store.ID, depth int) (Extent, error) {
	whole, isKnown := s.known[id]
	if !isKnown {
		whole, isKnown = s.measured[id]
	}
	if err := s.checkDepth(depth + whole.Height); err != nil || isKnown {
		return whole, err
	}
	tree, err := s.objects.Tree(id)
	if err != nil {
		return whole, err
	}
	for _, entry := range tree {
		below := Extent{HasLinks: entry.Mode == ModeLink}
		if entry.Mode == ModeDir {
			if below, err = s.measure(entry.ID, depth+1); err != nil {
				return whole, err
			}
			below.Height++
		} else if entry.Name == AttributesFile && s.MentionsLFS != nil {
			below.HasLFS, err = s.MentionsLFS(entry.ID)
			if err != nil {
				return whole, err
			}
		}
		whole.add(entry.Name, below)
	}
	s.measured[id] = whole
	return whole, nil
}

// linkSurvey goes through the directories that hold links. Where one leads depends on the
// way to it, so that work cannot be shared, and is counted instead.
type linkSurvey struct {
	*Survey
	trees   map[store.ID]Tree
	targets map[store.ID]string
	steps   int
}

func (s *linkSurvey) Tree(id store.ID) (Tree, error) { return remember(s, s.trees, id, s.objects.Tree) }

func (s *linkSurvey) LinkTarget(id store.ID) (string, error) {
	target, err := remember(s, s.targets, id, s.objects.LinkTarget)
	s.steps += len(target) / 16
	return target, err
}

func remember[T any](s *linkSurvey, known map[store.ID]T, id store.ID, read func(store.ID) (T, error)) (value T, err error) {
	s.steps++
	if s.steps > maxSteps {
		return value, fault.Bad("its symlinks multiply into too many paths, or take too many steps to follow")
	}
	value, isKnown := known[id]
	if !isKnown {
		value, err = read(id)
		known[id] = value
	}
	return value, err
}

// expand does not follow a link to one of the open directories, as no list does.
func (s *linkSurvey) expand(dir Place, open []store.ID) (Extent, error) {
	plain, err := s.measure(dir.ID, len(open))
	if err != nil || !plain.HasLinks {
		return plain, err
	}
	tree, err := s.Tree(dir.ID)
	if err != nil {
		return Extent{}, err
	}
	s.steps += len(tree)
	open = append(open, dir.ID)
	var whole Extent
	for _, entry := range tree {
		at, below := dir.Child(entry), Extent{}
		if entry.Mode == ModeLink {
			at, err = Follow(s, dir, entry.Name)
			whole.Bytes += int64(len(s.targets[entry.ID]))
		}
		if err == nil && at.IsDir() && (entry.Mode != ModeLink || !slices.Contains(open, at.ID)) {
			below, err = s.expand(at, open)
		}
		if err != nil {
			return whole, err
		}
		whole.add(entry.Name, below)
	}
	return whole, nil
}
