package pressure

import (
	"errors"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
)

func TestOnlyAPromptRefusalThatNamesItsLimitPasses(t *testing.T) {
	refusal := func(message string) error {
		return connect.NewError(connect.CodeResourceExhausted, errors.New(message))
	}
	var o outcomes
	for _, c := range []struct {
		result error
		took   time.Duration
		want   string
	}{
		{nil, time.Hour, ""},
		{refusal("other work holds all that --memory allows"), time.Second, ""},
		{refusal("the server is busy with its limit of 1024 calls"), time.Second, ""},
		{refusal("other work holds all that --memory allows"), time.Minute, "took 1m0s"},
		{refusal("try later"), 0, "names no limit"},
		{refusal("a read of 100001 counters is over the limit of 100000"), 0, "names no limit"}, // the call was not legal
		{connect.NewError(connect.CodeUnavailable, errors.New("raise --memory")), 0, "unavailable"},
		{expect("rows", 9, 10), 0, "got 9, want 10"},
	} {
		err := o.count("Get", c.result, c.took, promptAlone)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v after %v: got %v, want %q", c.result, c.took, err, c.want)
		}
	}
	if got, want := o.kinds["Get"], (tally{1, 5, time.Minute}); got != want {
		t.Errorf("the tally is %v, want %v", got, want)
	}
	if o.mustServe("Track", func() error { return refusal("raise --memory") }) == nil {
		t.Error("a call that must succeed may be refused")
	}
}
