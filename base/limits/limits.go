// Package limits says what the store accepts as names, keys and values.
package limits

import (
	"regexp"

	"counterd/base/fault"
)

// The most bytes in each.
const (
	MaxNameSize      = 255
	MaxRowSize       = 32<<10 - 1
	MaxQualifierSize = 8 << 10
	MaxValueSize     = 10 << 20
)

var tableName = regexp.MustCompile(`^([\pL\pN_]+:)?[\pL\pN_][\pL\pN_.-]*$`)

// CheckTableName returns an error unless users may give a table this name.
func CheckTableName(name string) error {
	if len(name) > MaxNameSize || !tableName.MatchString(name) {
		return fault.Invalid.Errorf("table name %.100q must be [namespace:]name, of up to %d letters, digits, _, . and -, and not start with . or -", name, MaxNameSize)
	}
	return nil
}
