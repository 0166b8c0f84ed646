package counters

// Try reports whether some rollup would take one of the records' events, or has
// taken it before under its id. If not, outcome holds what would become of them.
// It changes nothing, and may be called while summers add.
func (w *Writer) Try(from Origin, records []Record, outcome *Outcome) bool {
	j := newJudge(w.stream)
	j.begin(from, w.e.Clock().Read(), w.oldestKept)
	var scratch []byte
	return !EachEvent(j.scanner, records, outcome.TallyNonEvents(from), func(record *Record, _ int, text []byte) bool {
		j.rollBack(checkpoint{})
		if skipped := j.decide(record); skipped {
			outcome.Received++
			outcome.Skipped++
			return true
		}
		if len(j.refusals) == 0 || len(j.rows) > 0 {
			_, _, refused := j.eventID(&scratch)
			if refused == nil {
				return false
			}
			j.refusals = append(j.refusals[:0], refused)
		}
		outcome.Received++
		outcome.reject(j.refusals, from, record, text)
		return true
	})
}
