package config

import (
	"regexp"
	"strings"
)

var variablePattern = regexp.MustCompile(`^[A-Za-z_]\w*\*?$`)

// VariableNames is gitsnap_pass_env, with spaces between the names. A name may end in a star.
type VariableNames string

// Each lists the names.
func (names VariableNames) Each() []string { return strings.Fields(string(names)) }

// Takes reports whether one of the names is that of a NAME=value.
func (names VariableNames) Takes(variable string) bool {
	for _, name := range names.Each() {
		if start, isStart := strings.CutSuffix(name, "*"); isStart && strings.HasPrefix(variable, start) || strings.HasPrefix(variable, name+"=") {
			return true
		}
	}
	return false
}

func (s *settings) passEnv() VariableNames {
	names := s.list("pass_env")
	for _, name := range names {
		if !variablePattern.MatchString(name) { // it is not shown, since it may be NAME=secret
			s.fail("%spass_env must list the names of variables, such as AWS_PROFILE or AWS_*. Set their values in the master's environment", ownPrefix)
		}
	}
	return VariableNames(strings.Join(names, " "))
}
