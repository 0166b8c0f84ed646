package query

// maxPageMemory ends a page early if its rows are large.
const maxPageMemory = 32 << 20

// allowance is the memory that one run of a query may use, and has reserved.
type allowance struct {
	groupMemory int
	pageMemory  int64
	// grow reserves more bytes. turn is nil for a query that needs none.
	grow func(bytes int64) error
	turn *turn

	// groups and rows are the most that each has been reserved for.
	groups int
	rows   int64
}

// holdGroups reserves for the groups that are being added up.
func (x *execution) holdGroups() error {
	size := x.scan.size()
	if x.turn != nil && (x.scanned > heavyCells || size > heavyBytes) {
		if err := x.turn.raise(size); err != nil {
			return err
		}
	}
	if size <= x.groups {
		return nil
	}
	more := peakOf(size) - peakOf(x.groups)
	x.groups = size
	return x.grow(more)
}

// holdRows reserves for the rows of a page.
func (x *execution) holdRows(bytes int64) error {
	if bytes <= x.rows {
		return nil
	}
	more := bytes - x.rows
	x.rows = bytes
	return x.grow(more)
}

// rowMemory is about what a row takes in a result and then in a reply, where it has two maps.
func (x *execution) rowMemory(key []byte) int64 {
	return int64(800 + 96*(len(x.shown)+len(x.shownParts)) + 3*len(key))
}
