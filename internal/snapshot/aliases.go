package snapshot

// Entry is TreeEntry.
type Entry = TreeEntry
