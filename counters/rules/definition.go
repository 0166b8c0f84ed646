package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"counterd/counters/bucket"
)

// Definitions are the streams and rollups of a config file, by name.
type Definitions struct {
	Streams map[string]StreamDef
	Rollups map[string]RollupDef
}

// Formats of a stream's records.
const (
	FormatEvents     = ""           // JSON events, counted by rollups
	FormatIncrements = "increments" // Increment requests in JSON, applied to plain tables
)

// StreamDef says what a stream's events look like.
type StreamDef struct {
	Format string              `json:"format,omitempty"`
	Tables []string            `json:"tables,omitempty"` // what FormatIncrements may write to
	Time   TimeDef             `json:"time,omitzero"`
	ID     *IDDef              `json:"id,omitempty"`
	Where  Where               `json:"where,omitempty"`
	Fields map[string]FieldDef `json:"fields,omitempty"`
}

// TimeDef says where an event's time is. With no Field it is the record's own time.
type TimeDef struct {
	Field  string `json:"field,omitempty"`
	Layout string `json:"layout,omitempty"` // strftime
	Zone   string `json:"zone,omitempty"`   // of times that name none; if empty UTC, and for a bare date each rollup's
}

// IDDef makes a stream count each id once.
type IDDef struct {
	Fields []string      `json:"fields"`
	Window time.Duration `json:"window"` // DefaultIDWindow if zero
}

// DefaultIDWindow is how long an id is remembered unless its stream says otherwise.
const DefaultIDWindow = 24 * time.Hour

// FieldDef derives a field from others. Its steps run in the order listed here.
type FieldDef struct {
	From  []string `json:"from"`            // the first one that is neither missing nor ""
	URL   string   `json:"url,omitempty"`   // host, path or query.NAME
	Split string   `json:"split,omitempty"` // "whitespace" or a separator
	Regex string   `json:"regex,omitempty"` // keeps group 1
	Lower bool     `json:"lower,omitempty"`
}

// Where passes the events that meet the condition on every field it names.
type Where map[string]Condition

// Condition tests a field's text. Every part that is set must hold.
// In In and Not, a nil entry stands for a missing value.
type Condition struct {
	In     []*string `json:"in,omitempty"`
	Not    []*string `json:"not,omitempty"`
	Regex  string    `json:"regex,omitempty"`
	Exists *bool     `json:"exists,omitempty"`
}

// RollupDef says how to count a stream's events.
type RollupDef struct {
	Stream   string                   `json:"stream"`
	By       []string                 `json:"by,omitempty"`
	Every    []string                 `json:"every"` // of SizeNames; total if empty
	Zone     string                   `json:"zone,omitempty"`
	Keep     map[string]time.Duration `json:"keep,omitempty"` // by size; forever if absent
	Where    Where                    `json:"where,omitempty"`
	Each     string                   `json:"each,omitempty"`
	Counters []CounterDef             `json:"counters"` // in the file's order
}

// SizeNames are the bucket sizes, finest first.
var SizeNames = bucket.Names

// CounterDef is one counter of a rollup. It counts events unless one of
// Sum, Unique, Min, Max and Ratio is set.
type CounterDef struct {
	Name   string   `json:"name"`
	Where  Where    `json:"where,omitempty"`
	Sum    string   `json:"sum,omitempty"`
	Unique string   `json:"unique,omitempty"`
	Min    string   `json:"min,omitempty"`
	Max    string   `json:"max,omitempty"`
	Ratio  []string `json:"ratio,omitempty"` // dividend and divisor, both counters of the rollup
}

// DefinitionError is a fault in [Definitions]. Path holds the keys that lead to
// it in the config file, such as rollups, geo, every.
type DefinitionError struct {
	Path    []string
	Message string
}

func (e *DefinitionError) Error() string {
	return strings.Join(e.Path, ".") + ": " + e.Message
}

// ErrorAt returns a [*DefinitionError].
func ErrorAt(path []string, format string, args ...any) error {
	return &DefinitionError{Path: path, Message: fmt.Sprintf(format, args...)}
}

// Under returns a longer path.
func Under(path []string, keys ...string) []string { return slices.Concat(path, keys) }
