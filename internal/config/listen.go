package config

// listenOptions open the daemon's HTTP routes.
var listenOptions []string
