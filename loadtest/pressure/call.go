package pressure

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// bounds cap the sizes that a call draws.
type bounds struct {
	// wire is the bytes of a request, and expanded those of its cells once each has its whole key.
	wire, expanded int
	items          int
	stall          time.Duration
}

var (
	// A legal call could expand to gigabytes, which the check at the end would have to read back.
	atTheLimits = bounds{wire: 16<<20 - 64<<10, expanded: 128 << 20, items: math.MaxInt, stall: 2 * time.Second}
	modest      = bounds{wire: 1 << 20, expanded: 1 << 20, items: 2000}
)

// call is one call of the mix. Its protocol and sizes depend only on --seed and its number.
type call struct {
	*mix
	way
	bounds
	n      int
	random *rand.Rand
	drawn  []int
	// waitingSince is when the caller last began to wait for the server, in Unix nanoseconds.
	waitingSince atomic.Int64
}

func (c *call) startWaiting() { c.waitingSince.Store(time.Now().UnixNano()) }

// timed returns how long run last waited for the server, which leaves out the building of its request and its own pauses.
func (c *call) timed(ctx context.Context, run func(context.Context) error) (time.Duration, error) {
	c.startWaiting()
	err := run(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: c.startWaiting}))
	return time.Since(time.Unix(0, c.waitingSince.Load())), err
}

func (c *call) String() string {
	return fmt.Sprintf("call %d over %s, of sizes %v", c.n, c.name, c.drawn)
}

// size draws a number from 1 to limit. One in four is the limit, and the others spread evenly over its orders of magnitude.
func (c *call) size(limit int) int {
	n := max(limit, 1)
	if c.random.IntN(4) > 0 {
		n = int(math.Pow(float64(n), c.random.Float64()))
	}
	c.drawn = append(c.drawn, n)
	return n
}

// number draws a number of items.
func (c *call) number(limit int) int { return c.size(min(limit, c.items)) }

// shape draws a number of items and the length of each, which together fit in a
// request, and returns their bytes too. Each item takes so much overhead, in JSON.
func (c *call) shape(maxCount, maxLength, overhead int) (count, length, bytes int) {
	if c.random.IntN(2) == 0 {
		count = c.number(min(maxCount, c.wire/(overhead+1)))
		length = c.size(min(maxLength, c.wire/count-overhead))
	} else {
		length = c.size(min(maxLength, c.wire-overhead))
		count = c.number(min(maxCount, c.wire/(overhead+length)))
	}
	// As a message, an item takes the load generator far more than its bytes.
	return count, length, count * (length + 200)
}

// pauses draws how the caller takes a stream: at once, slowly, or with one long stall.
// It returns what to call between messages.
func (c *call) pauses() func() {
	left, each := c.stall, []time.Duration{0, c.stall / 50, c.stall}[c.random.IntN(3)]
	return func() {
		time.Sleep(min(each, left))
		left -= min(each, left)
		c.startWaiting()
	}
}
