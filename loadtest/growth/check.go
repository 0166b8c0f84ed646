package growth

import (
	"fmt"
	"strconv"

	v1 "counterd/api/counterd/v1"
)

// totals is the recount of one counter, by the name of a row.
type totals map[string]int64

// check requires exactly the rows of the recount, each once. A row is named by its time and its fields' values.
func (want totals) check(rows []*v1.QueryRow, request *v1.QueryRequest) error {
	if len(rows) != len(want) {
		return fmt.Errorf("%d rows, want %d", len(rows), len(want))
	}
	counter, seen := request.Counters[0], make(map[string]bool, len(rows))
	var previous int64
	for i, row := range rows {
		name := row.GetTime()
		for _, field := range request.GroupBy {
			name += row.Group[field]
		}
		value, known := want[name]
		switch {
		case !known || seen[name]:
			return fmt.Errorf("row %d, %v, is extra or repeated", i, row)
		case row.Values[counter] != strconv.FormatInt(value, 10):
			return fmt.Errorf("row %d, %v, should have %d", i, row, value)
		case request.OrderBy != "" && i > 0 && value > previous:
			return fmt.Errorf("row %d, %v, is ranked too low", i, row)
		}
		seen[name], previous = true, value
	}
	return nil
}
