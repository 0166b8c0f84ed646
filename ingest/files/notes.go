package files

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// maxListed is how many lines a note names.
const maxListed = 10

// lineList names the first few of some lines.
type lineList struct {
	first []string
	count int
}

func (l *lineList) add(line int64) {
	if l.count++; l.count <= maxListed {
		l.first = append(l.first, fmt.Sprint(line))
	}
}

func (l lineList) String() string {
	text := english.PluralWord(l.count, "line", "") + " " + strings.Join(l.first, ", ")
	if more := l.count - len(l.first); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// noted holds the lines that an import tells of.
type noted struct {
	totals, comments, lookalikes, format1Totals lineList
}

func (t *table) notes() (notes []string) {
	add := func(lines lineList, format string) {
		if lines.count > 0 {
			notes = append(notes, fmt.Sprintf(format, lines))
		}
	}
	add(t.noted.totals, "left out as totals: %v")
	add(t.noted.comments, "left out as comments: %v")
	add(t.noted.lookalikes, "taken for events, since only a name suggests a total: %v")
	add(t.noted.format1Totals, "totals that an earlier release took for events, as they are again; a `where` can rule them out: %v")
	return notes
}
