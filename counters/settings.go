package counters

import "regexp"

// A config's True is the values "True" and "true". Store format 1 holds only the first.
var capitalBoolean = regexp.MustCompile(`("True"|"TRUE")(?:,"true")+|("False"|"FALSE")(?:,"false")+`)

// sameSetting reports whether a stored setting is the config's. Both are JSON.
func sameSetting(stored, now string) bool {
	return capitalBoolean.ReplaceAllString(stored, "$1$2") == capitalBoolean.ReplaceAllString(now, "$1$2")
}
