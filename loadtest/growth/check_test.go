package growth

import (
	"strings"
	"testing"

	v1 "counterd/api/counterd/v1"
)

func TestCheck(t *testing.T) {
	want := totals{"a": 2, "b": 2, "c": 1}
	request := &v1.QueryRequest{Counters: []string{"n"}, GroupBy: []string{"page"}, OrderBy: "n"}
	for answer, right := range map[string]bool{
		"a=2 b=2 c=1": true,
		"b=2 a=2 c=1": true,
		"a=2 b=2":     false,
		"a=2 a=2 c=1": false,
		"a=2 b=2 d=0": false,
		"a=2 b=2 c=2": false,
		"a=2 c=1 b=2": false,
	} {
		var rows []*v1.QueryRow
		for text := range strings.FieldsSeq(answer) {
			page, n, _ := strings.Cut(text, "=")
			rows = append(rows, &v1.QueryRow{Group: map[string]string{"page": page}, Values: map[string]string{"n": n}})
		}
		if err := want.check(rows, request); (err == nil) != right {
			t.Errorf("%s: %v", answer, err)
		}
	}
}
