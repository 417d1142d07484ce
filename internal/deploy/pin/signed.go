package pin

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"gitsnap/bridge"
)

// maxReason keeps a line of the log and an event short.
const maxReason = 500

// Sign returns a pin that has only who, when and why.
func Sign(actor bridge.Actor) (Pin, error) {
	signed := Pin{
		Since: time.Now().UTC().Truncate(time.Second),
		Who:   bridge.Printable(fmt.Sprintf("%.100s", actor.Who)), Reason: bridge.Printable(strings.Join(strings.Fields(actor.Reason), " ")),
	}
	if utf8.RuneCountInString(signed.Reason) > maxReason {
		return signed, fmt.Errorf("the reason has more than %d characters. Give a shorter one", maxReason)
	}
	return signed, nil
}

// Signed is who, when and why, for a report.
func (p Pin) Signed() bridge.Signed {
	return bridge.Signed{Since: p.Since.Format(time.RFC3339), Actor: bridge.Actor{Who: p.Who, Reason: p.Reason}}
}

// By names the command that has set it.
func (p Pin) By() string {
	if p.IsRollback {
		return bridge.ByRollback
	}
	return bridge.ByPin
}

// ByWhom is for the middle or the end of a sentence.
func (p Pin) ByWhom() string {
	switch {
	case p.Reason != "":
		return fmt.Sprintf(" (%s: %q)", cmp.Or(p.Who, "unknown"), p.Reason)
	case p.Who != "":
		return fmt.Sprintf(" (%s)", p.Who)
	}
	return ""
}

// InEvent adds who, when and why to an event's data.
func (p Pin) InEvent(data map[string]any) map[string]any {
	data["since"], data["who"], data["reason"] = p.Since.Format(time.RFC3339), p.Who, p.Reason
	return data
}
