package config

import "gitsnap/internal/giturl"

// Address is giturl.Address.
type Address = giturl.Address

// These are in giturl.
var (
	Redact          = giturl.Redact
	ParseRepository = giturl.ParseRepository
)
