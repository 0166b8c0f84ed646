package query

import (
	"strconv"

	"counterd/base/datum"
	"counterd/base/decimal"
	"counterd/counters/rollup"
	"counterd/counters/rules"
)

// Figure is a counter's value as users see it.
type Figure struct {
	// Whole says that the value is Count; otherwise it is Number.
	Count  int64
	Number decimal.Number
	Whole  bool
	// Valid is false for a ratio with a zero divisor, and a min or max of nothing.
	Valid     bool
	Estimated bool
}

func (f Figure) String() string {
	if f.Whole {
		return strconv.FormatInt(f.Count, 10)
	}
	return f.Number.String()
}

func (f Figure) number() decimal.Number {
	if f.Whole {
		return decimal.FromInt(f.Count)
	}
	return f.Number
}

// counterFigure returns a counter's value, given totals by the index of their counter.
func counterFigure(r *rollup.Stored, counter int, total func(counter int) *datum.Total) (Figure, error) {
	c := &r.Counters[counter]
	if c.Kind != 0 {
		return totalFigure(c, total(counter))
	}
	dividend, err := totalFigure(&r.Counters[c.Dividend], total(c.Dividend))
	if err != nil {
		return Figure{}, err
	}
	divisor, err := totalFigure(&r.Counters[c.Divisor], total(c.Divisor))
	if err != nil || !dividend.Valid || !divisor.Valid {
		return Figure{}, err
	}
	ratio, ok := dividend.number().Divide(divisor.number())
	return Figure{Number: ratio, Valid: ok, Estimated: ok && (dividend.Estimated || divisor.Estimated)}, nil
}

func totalFigure(c *rules.Counter, total *datum.Total) (Figure, error) {
	f := Figure{Whole: c.Whole(), Valid: true}
	switch total.Kind {
	case 0:
		f.Valid = c.Kind != datum.KindMin && c.Kind != datum.KindMax
	case datum.KindSpoilt:
		return f, datum.ErrSpoilt
	case datum.KindInt:
		f.Count = int64(total.Number.Lo)
	case datum.KindUnique:
		f.Count, f.Estimated = total.Set.Count()
	default:
		f.Number = total.Number
	}
	return f, nil
}
