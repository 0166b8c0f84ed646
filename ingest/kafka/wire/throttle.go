package wire

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttle holds requests back for as long as a broker's quota demands.
//
// Since Kafka 2.0 (KIP-219) a broker answers at once, and then reads nothing
// from the connection for the time that it named. A request sent meanwhile
// would time out, or evade the quota on another connection.
type throttle struct {
	mu    sync.Mutex
	until time.Time
}

func (t *throttle) observe(response kmsg.Response) {
	throttled, ok := response.(kmsg.ThrottleResponse)
	if !ok {
		return
	}
	millis, clientWaits := throttled.Throttle()
	if millis <= 0 || !clientWaits {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(time.Duration(millis) * time.Millisecond); until.After(t.until) {
		t.until = until
	}
}

func (t *throttle) wait(ctx context.Context) error {
	for {
		t.mu.Lock()
		left := time.Until(t.until)
		t.mu.Unlock()
		if left <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(left):
		}
	}
}
