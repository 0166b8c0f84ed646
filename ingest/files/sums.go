package files

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// sums adds up the numbers of some rows, to compare them with a row that may be
// their total. Floats will do, since nothing is counted from them.
type sums struct {
	rows int64
	// values has, for each column, its sum with each decimal mark.
	values [][2]float64
}

func newSums(columns int) sums { return sums{values: make([][2]float64, columns)} }

func (s *sums) add(other sums) {
	s.rows += other.rows
	for i, v := range other.values {
		s.values[i][point] += v[point]
		s.values[i][comma] += v[comma]
	}
}

func (s *sums) reset() {
	s.rows = 0
	clear(s.values)
}

func (s sums) clone() sums { return sums{s.rows, slices.Clone(s.values)} }

func (s sums) times(n float64) sums {
	s = s.clone()
	for i, v := range s.values {
		s.values[i] = [2]float64{v[point] * n, v[comma] * n}
	}
	return s
}

func (s sums) minus(other sums) sums {
	difference := other.times(-1)
	difference.rows = -other.rows
	difference.add(s)
	return difference
}

// agreement is how well a row's numbers agree with the sums of others.
type agreement int

const (
	differs agreement = iota
	// nearly is within a tenth, or equal only in some small numbers.
	nearly
	// repeats is equal to a single row.
	repeats
	// addsUp is equal to the sum of several rows, but for rounding.
	addsUp
)

// match is an agreement, and a measure of how unlikely it is to be chance.
type match struct {
	agreement
	// digits is the most significant digits among the equal numbers. Only numbers below 10 have one.
	digits int
}

func (m match) best(other match) match {
	if other.agreement > m.agreement || other.agreement == m.agreement && other.digits > m.digits {
		return other
	}
	return m
}

// against compares one row with the sums of others.
func (s sums) against(others sums) (best match) {
	for mark := range 2 {
		var m match
		var compared, equal, near int
		for i := range s.values {
			value, sum := s.values[i][mark], others.values[i][mark]
			if value == 0 {
				continue
			}
			size, off := math.Abs(value), math.Abs(value-sum)
			// Each row may have been rounded by half a cent, and over many rows most of that cancels.
			cents := 0.0051 * min(float64(others.rows+1), 3*math.Sqrt(float64(others.rows+1)))
			if compared++; off <= max(size/1000, min(cents, size/20)) {
				equal, m.digits = equal+1, max(m.digits, significantDigits(size))
			} else if off <= size/10 {
				near++
			}
		}
		// Rates and averages do not add up, so one long number outweighs the other columns.
		switch agrees := equal > 0 && (equal == compared || m.digits >= 3); {
		case agrees && others.rows == 1:
			m.agreement = repeats
		case agrees:
			m.agreement = addsUp
		case others.rows > 1 && (equal > 0 || near > 0 && near == compared):
			m.agreement = nearly
		}
		best = best.best(m)
	}
	return best
}

func significantDigits(size float64) int {
	digits := len(strings.Trim(strings.Replace(strconv.FormatFloat(size, 'f', 6, 64), ".", "", 1), "0"))
	if size >= 10 {
		return max(digits, 2)
	}
	return digits
}

// reaches reports whether a row is, in some column, no less than the sums of others.
func (s sums) reaches(others sums) bool {
	for i, v := range s.values {
		if v[point] != 0 && math.Abs(v[point]) >= 0.9*math.Abs(others.values[i][point]) {
			return true
		}
	}
	return !slices.ContainsFunc(others.values, func(sum [2]float64) bool { return sum[point] != 0 })
}
