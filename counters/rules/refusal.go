package rules

import (
	"fmt"

	"counterd/counters/event"
)

// refusal is why an event is rejected. Its text is made only if it is kept.
type refusal struct {
	Reason string
	// Rule is nil if no rule could use the event.
	Rule   *Rule
	format string
	args   []any
}

func (r *refusal) cause() event.Cause {
	if r.Rule == nil {
		return event.Cause{Reason: r.Reason}
	}
	return event.Cause{Reason: r.Reason, Rollup: r.Rule.Name}
}

func refuse(reason, format string, args ...any) *refusal {
	return &refusal{Reason: reason, format: format, args: args}
}

func (r *refusal) Error() string { return fmt.Sprintf(r.format, r.args...) }
