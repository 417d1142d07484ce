package snapshot

import (
	"os"

	"gitsnap/internal/store"
)

// WithExtractor returns a reader of the same files that has the missing ones written in another way.
func (o *Objects) WithExtractor(extract Extractor) *Objects {
	other := *o
	other.extract = extract
	return &other
}

// IsExtracted says nothing of whether the file is sound.
func (o *Objects) IsExtracted(id store.ID) bool {
	_, err := os.Lstat(o.dir.Object(id))
	return err == nil
}

// Successors returns the blobs that a commit has in the place of those that were read of an
// older one. On its way it extracts the directories and links that are new among those that were read.
func (o *Objects) Successors(oldTree, newTree store.ID) ([]store.ID, error) {
	s := &succession{Objects: o, seen: map[store.ID]bool{}}
	err := s.compare(Top(oldTree), Top(newTree))
	return s.blobs, err
}

type succession struct {
	*Objects
	seen  map[store.ID]bool
	blobs []store.ID
}

// compare takes a place that leads nowhere for old if the path is new.
func (s *succession) compare(old, next Place) error {
	switch {
	case old.ID == next.ID:
	case next.IsFile() && (old.IsFile() && s.IsExtracted(old.ID) || next.name == AttributesFile):
		s.blobs = append(s.blobs, next.ID)
	case next.IsDir() && !s.seen[next.ID] && (!old.IsDir() || s.IsExtracted(old.ID)):
		s.seen[next.ID] = true
		return s.directory(old, next)
	}
	return nil
}

func (s *succession) directory(old, next Place) (err error) {
	var before Tree
	if old.IsDir() {
		before, err = s.Tree(old.ID)
		if err != nil {
			return err
		}
	}
	after, err := s.Tree(next.ID)
	if err != nil {
		return err
	}
	for _, entry := range after {
		if earlier, _ := before.Lookup(entry.Name); earlier == entry {
			continue
		}
		from, err := Follow(s, old, entry.Name)
		if err != nil {
			return err
		}
		to, err := Follow(s, next, entry.Name)
		if err != nil {
			return err
		}
		if err := s.compare(from, to); err != nil {
			return err
		}
	}
	return nil
}
