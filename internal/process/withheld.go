package process

import "strings"

// withheldPrefix renames a variable, so that it has no effect on git, ssh or the daemon.
const withheldPrefix = "GITSNAP_WITHHELD_"

// Withhold returns a NAME=value that the daemon only keeps, in case a config names it.
func Withhold(variable string) string { return withheldPrefix + variable }

// SplitWithheld sorts an environment, and gives the withheld variables their names back.
func SplitWithheld(environment []string) (inEffect, withheld []string) {
	for _, variable := range environment {
		if original, isWithheld := strings.CutPrefix(variable, withheldPrefix); isWithheld {
			withheld = append(withheld, original)
		} else {
			inEffect = append(inEffect, variable)
		}
	}
	return inEffect, withheld
}
