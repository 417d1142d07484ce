package config

// partOptions bring in what a commit refers to and does not hold.
var partOptions []string
