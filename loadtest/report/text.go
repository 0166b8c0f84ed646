package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Print writes the figures, the targets, the notes and the outcome of the checks.
func (r *Report) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMEASURE\tSYSTEM\tMEDIAN\tRANGE")
	for _, figures := range r.Measures() {
		measure := figures[0].Measure
		for _, f := range figures {
			fmt.Fprintf(table, "%s\t%s\t%s %s\t%s\n", measure, f.System, Number(f.Median), f.Unit, f.Range())
			measure = ""
		}
	}
	for _, t := range r.Tables {
		fmt.Fprintf(table, "\n%s:\n%s\n", t.Title, strings.ToUpper(strings.Join(t.Columns, "\t")))
		for _, row := range t.Rows {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
	}
	if len(r.Targets) > 0 {
		fmt.Fprintln(table, "\nTARGET\tWANTED\tMEASURED\tVERDICT")
	}
	for _, t := range r.Targets {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", t.What, t.Wanted(), t.Measured(), t.Verdict)
	}
	fmt.Fprintln(table)
	for _, note := range r.Notes {
		fmt.Fprintln(table, "Note:", note)
	}
	for _, failure := range r.Failures {
		fmt.Fprintln(table, "FAILED:", failure)
	}
	fmt.Fprintln(table, r.Outcome())
	return table.Flush()
}

// Outcome says in one sentence whether the counts were right.
func (r *Report) Outcome() string {
	if len(r.Failures) > 0 {
		return fmt.Sprintf("The run failed in %d of its scenarios.", len(r.Failures))
	}
	return fmt.Sprintf("All %s counters that were read back equal the recount.", humanize.Comma(int64(r.Checked)))
}

// Range formats the lowest and highest round, if there were several.
func (f *Figure) Range() string {
	if len(f.Rounds) < 2 {
		return ""
	}
	return Number(slices.Min(f.Rounds)) + " to " + Number(slices.Max(f.Rounds))
}

// Wanted formats the bound.
func (t *Target) Wanted() string {
	if t.AtMost != 0 {
		return "at most " + t.amount(t.AtMost)
	}
	return "at least " + t.amount(t.AtLeast)
}

// Measured formats the value, and names the rival if there was a choice.
func (t *Target) Measured() string {
	switch {
	case t.Verdict == NotMeasured:
		return "-"
	case t.Refused:
		return "refused"
	case len(t.Over) > 1:
		return t.amount(t.Value) + " " + t.Rival.System
	}
	return t.amount(t.Value)
}

func (t *Target) amount(value float64) string {
	if t.Over != nil {
		return Number(value) + t.Unit
	}
	return Number(value) + " " + t.Unit
}

// Number formats a value with three significant digits, or whole if it is larger.
func Number(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
