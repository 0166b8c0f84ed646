package runs

import (
	"counterd/base/block"
)

// Stage writes blocks as a run that no list names yet, a part at a time, each once admit allows.
// The caller must add it to a table or Discard it, after an error too.
func (s *Store) Stage(blocks []block.Encoded, written int64, admit func() error) (run Run, err error) {
	for len(blocks) > 0 && err == nil {
		err = s.write(func(w *Writer) (_ []Edit, err error) {
			for ; len(blocks) > 0 && w.batch.Len() < s.stepSize/2 && err == nil; blocks = blocks[1:] {
				err = w.Append(&run, blocks[0], written)
			}
			if err != nil {
				return nil, err
			}
			return nil, admit()
		})
	}
	return run, err
}

// Shorten merges staged runs until they are no more than a table should get at once.
// The list that it returns stands for the same rows, after an error too.
func (s *Store) Shorten(staged List, admit func() error) (List, error) {
	for staged = staged.with(nil); len(staged) > mostSources; {
		for j := s.newJob(staged[len(staged)-mostSources:]); ; {
			runs := j.resolve(staged)
			if runs == nil {
				break
			}
			err := admit()
			if err == nil {
				err = s.write(func(w *Writer) ([]Edit, error) { return nil, s.step(w, runs) })
			}
			if err != nil {
				return staged, err
			}
			staged = staged.with(runs)
		}
	}
	return staged, nil
}

// Discard gives up staged runs.
func (s *Store) Discard(staged List) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.garbage = append(s.garbage, staged...)
}
