// Package suggest helps an error message point from a misspelt name to the right one.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed bounds how many valid names a hint lists.
const maxListed = 20

// Nearest returns the valid name that word is most likely a misspelling of,
// ignoring letter case, or "" if none is close.
func Nearest(word string, valid []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", 0
	for _, name := range valid {
		// A swap of two letters costs two edits, so all but the shortest names allow that.
		allowed := min(len(name)/2, max(2, len(name)/3))
		if len(word) > len(name)+allowed {
			continue
		}
		distance := levenshtein.ComputeDistance(word, strings.ToLower(name))
		if distance > allowed {
			continue
		}
		if best == "" || distance < bestDistance || distance == bestDistance && name < best {
			best, bestDistance = name, distance
		}
	}
	return best
}

// Hint returns `did you mean "x"?` if a valid name is close to word, and
// otherwise `valid: a, b, c`, in the order given.
func Hint(word string, valid []string) string {
	if name := Nearest(word, valid); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(valid) == 0 {
		return "there are none"
	}
	if len(valid) > maxListed {
		valid = append(slices.Clone(valid[:maxListed]), fmt.Sprintf("and %d more", len(valid)-maxListed))
	}
	return "valid: " + strings.Join(valid, ", ")
}
