package main

import (
	"strings"
	"testing"

	v1 "counterd/api/counterd/v1"
)

func TestIndexThatLacksRowsIsNotCalledInStep(t *testing.T) {
	for want, index := range map[string]*v1.IndexStatus{
		"in step with stu": {Refused: 3}, // they have been corrected since
		"INCOMPLETE: lacks at least 1 of the rows of stu": {Refused: 3, RefusedRows: []*v1.RefusedRow{{Row: "a"}}},
		"cannot be checked against stu":                   {Error: "connection refused"},
	} {
		index.Index, index.Table = "students", "stu"
		if got := remarksOnIndex(index)[0]; !strings.HasPrefix(got, "index students: "+want+";") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
