// Package clock decides what time it is, without trusting any one clock.
//
// There are three sources, called witnesses: the machine's wall clock, its uptime,
// and the times of Kafka's newest records. The wall clock is believed while it keeps
// pace with the uptime. When it jumps, or claims that the machine was off for long,
// the difference is in doubt: nothing expires because of it until the records confirm
// it, or the wall clock has run steadily for long enough.
// docs/time.md has the rules as users see them. A Clock may be shared between goroutines.
package clock

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// In milliseconds, as are all times here:
const (
	minute = 60_000
	// jitter is how far two clocks that are read in turn may seem to differ.
	jitter = 100
	// tolerance is the largest jump that needs no second witness.
	tolerance = 2000
	hour      = 60 * minute
	// A difference that records confirm is believed once the clock has run steadily for this long. A jump
	// takes longer than an outage: the uptime contradicts it, and the producer may share the wrong clock.
	jumpWithRecords, outageWithRecords = 10 * minute, 10_000
	// trial is how long a new store's clock must run, if no record agrees with it.
	trial = hour
	// A jump ahead that lasts this long is more likely a correction than a fault, so new timestamps follow it.
	stampsFollow = minute
	// nearby is how far a record's time may be from a clock that it agrees with.
	nearby = 5 * minute
	// A difference from worthWarning up is reported, and a jump for warningLasts after it.
	worthWarning, warningLasts = minute, hour
	// firstRelease is 2026. An earlier clock has never been set.
	firstRelease = 1767225600_000
)

// Saved is what a clock must remember from one process to the next.
type Saved struct {
	// Time was believed when the machine had been up for Uptime since Boot.
	Time   int64  `json:"time"`
	Boot   string `json:"boot,omitempty"`
	Uptime int64  `json:"uptime,omitempty"`
	// Held is how long the clock had run steadily after an outage, so that restarts cannot put off belief for ever.
	Held int64 `json:"held,omitempty"`
	// Trial is how much longer a new store's clock had to run before it could delete anything.
	Trial int64 `json:"trial,omitempty"`
	// Reach is the latest time of the records that had run ahead of the clock; see [Clock.Follow].
	Reach int64 `json:"reach,omitempty"`
}

// Clock is a store's time.
type Clock struct {
	machine Machine
	log     *slog.Logger
	// settled is the believed offset while there is no doubt, which spares most readers the lock.
	settled atomic.Pointer[int64]
	// reach is the latest record time that got ahead of the clock in steps of at most [Lead].
	reach HighWater

	mu sync.Mutex
	// An offset is a time less the uptime, so it changes only with a jump. These
	// are the offsets of the machine's clock, of the time believed, and of the stamps:
	// the timestamps that new cells get.
	//
	// Invariant: believed <= stamps <= max(believed, wall). Stamps that fell
	// behind would make new cells old as soon as the doubt ended.
	wall, believed, stamps int64
	// stampsJumped is the time to which the stamps last jumped.
	stampsJumped int64
	// steadySince is the uptime since which wall has neither changed nor been contradicted by a record.
	steadySince int64
	// atStart is set while the difference is the one found at the start, and outage if
	// the machine may have been off for that long.
	atStart, outage bool
	// attested is set once a record has agreed with wall.
	attested bool
	// trialEnds is the uptime from which a new store's clock may delete.
	trialEnds int64
	// lastJump is the size of the last jump worth a warning, at the uptime jumpedAt.
	lastJump, jumpedAt int64
}

// New starts a clock from what the last one saved, which for a new store is nothing.
func New(machine Machine, saved Saved, log *slog.Logger) *Clock {
	c := &Clock{machine: machine, log: log, atStart: true}
	wall, uptime := c.look()
	c.wall, c.believed, c.steadySince, c.trialEnds = wall-uptime, saved.Time-uptime, uptime, uptime+saved.Trial
	c.reach.Raise(saved.Reach)
	sameBoot := saved.Boot != "" && saved.Boot == machine.Boot && saved.Uptime <= uptime+jitter
	if saved.Time == 0 {
		c.believed, c.trialEnds = c.wall, uptime+trial
	} else if sameBoot {
		c.believed = saved.Time - saved.Uptime
	}
	if c.outage = c.wall > c.believed && (!sameBoot || saved.Held > 0); c.outage {
		c.steadySince -= saved.Held
	}
	c.stamps, c.stampsJumped = max(c.wall, c.believed), wall
	if warning := c.Warning(); warning != "" {
		log.Warn(warning)
	}
	return c
}

func (c *Clock) look() (wall, uptime int64) {
	return c.machine.Wall().UnixMilli(), c.machine.Uptime().Milliseconds()
}

// Read returns the time.
func (c *Clock) Read() Reading {
	if offset := c.settled.Load(); offset != nil {
		if wall, uptime := c.look(); abs(wall-uptime-*offset) <= jitter && wall >= firstRelease {
			return c.withLimit(At(wall))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	uptime := c.update()
	r := Reading{Now: uptime + c.stamps, Passed: uptime + min(c.wall, c.believed), Latest: uptime + c.wall, OnTrial: uptime < c.trialEnds}
	if c.stamps > c.believed {
		r.Doubt, r.DoubtEnd = c.stamps-c.believed, c.stampsJumped
	}
	if c.wall < c.believed || r.Latest < firstRelease { // nothing says for how long the machine was off
		r.Latest = Forever
	}
	return c.withLimit(r)
}

func (c *Clock) withLimit(r Reading) Reading {
	r.Limit = max(r.Latest, c.reach.Load()) + Lead
	return r
}

// probation returns how long the clock must hold steady before it is believed.
func (c *Clock) probation(uptime int64) int64 {
	doubt := abs(c.wall - c.believed)
	needed := max(doubt/100, min(100*min(doubt, Lead), Lead))
	switch {
	case doubt <= tolerance:
		return 0
	case c.wall < c.believed && uptime < c.trialEnds: // the time believed is unconfirmed too
		needed = stampsFollow
	case c.outage:
		needed = max(doubt/100, min(doubt, hour))
	}
	if c.attested && c.atStart {
		return min(needed, outageWithRecords)
	} else if c.attested {
		return min(needed, jumpWithRecords)
	}
	return needed
}

// update reads the machine's clocks, moves the three offsets, and returns the uptime. The caller holds mu.
func (c *Clock) update() (uptime int64) {
	wall, uptime := c.look()
	jump := wall - uptime - c.wall
	if c.wall += jump; abs(jump) > tolerance {
		c.steadySince, c.attested = uptime, false
	}
	if abs(jump) >= worthWarning {
		c.lastJump, c.jumpedAt, c.atStart, c.outage = jump, uptime, false, false
		if jump < 0 {
			c.reach.time.Store(0) // those records may have shared the wrong clock
		}
		c.log.Warn("the machine's clock has jumped", "by", span(jump), "to", text(wall))
	}
	var settled *int64
	switch held := uptime - c.steadySince; {
	case held >= c.probation(uptime):
		if abs(c.wall-c.believed) >= worthWarning {
			c.log.Info("the machine's clock is now believed", "time", text(wall))
		}
		if c.believed, c.stamps, c.outage = c.wall, c.wall, false; uptime >= c.trialEnds {
			settled = new(c.wall)
		}
	case c.wall < c.stamps:
		c.stamps, c.stampsJumped = max(c.wall, c.believed), min(c.stampsJumped, wall)
	case c.wall-c.stamps <= tolerance:
		c.stamps = c.wall
	case held >= stampsFollow:
		c.stamps, c.stampsJumped = c.wall, wall
	}
	c.settled.Store(settled)
	return uptime
}

// Witness tells the clock the time of a record that is the newest in its log.
func (c *Clock) Witness(record int64) {
	if c.settled.Load() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	uptime := c.update()
	switch near := min(nearby, abs(c.wall-c.believed)/4); {
	case c.wall == c.believed:
		if abs(record-uptime-c.wall) <= nearby {
			c.trialEnds = uptime
		}
	case abs(record-uptime-c.wall) <= near:
		c.attested = true
	case abs(record-uptime-c.believed) <= near && near == nearby: // a smaller difference may be the producer's
		c.steadySince = uptime
	}
}

// Follow tells the clock the time of a log's next record. Records that get ahead
// of the clock in small steps show that it is behind; a lone one far ahead is just wrong.
func (c *Clock) Follow(record int64, now *Reading) {
	if record <= now.Limit-Lead || record > now.Limit {
		return
	}
	now.Limit = record + Lead
	c.reach.Raise(record)
}

// Save returns what the next clock should start from.
func (c *Clock) Save() Saved {
	c.mu.Lock()
	defer c.mu.Unlock()
	uptime := c.update()
	saved := Saved{Time: uptime + c.believed, Boot: c.machine.Boot, Uptime: uptime, Trial: max(0, c.trialEnds-uptime)}
	if reach := c.reach.Load(); reach > uptime+c.wall+nearby {
		saved.Reach = reach
	}
	if c.outage {
		saved.Held = uptime - c.steadySince + 1
	}
	return saved
}

// Warning says what is, or lately was, amiss with the machine's clock. It is empty if nothing is.
func (c *Clock) Warning() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	uptime := c.update()
	if doubt := abs(c.wall - c.believed); doubt >= worthWarning {
		return fmt.Sprintf("the machine's clock shows %s, but only %s is borne out. Nothing expires by the difference until new records agree "+
			"with the clock, or it has held for %s more. Set the clock if it is wrong; if it is right, `counterd serve --trust-clock` believes it at once",
			text(uptime+c.wall), text(uptime+c.believed), span(c.probation(uptime)-(uptime-c.steadySince)))
	}
	if reach := c.reach.Load(); reach > uptime+c.wall+Lead {
		return fmt.Sprintf("the machine's clock shows %s, but Kafka's records have run on to %s; set it if it is behind", text(uptime+c.wall), text(reach))
	}
	if c.lastJump != 0 && uptime-c.jumpedAt < warningLasts {
		return fmt.Sprintf("the machine's clock jumped by %s at %s; check what sets it", span(c.lastJump), text(c.jumpedAt+c.believed))
	}
	return ""
}

func abs(n int64) int64 { return max(n, -n) }

func text(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

func span(millis int64) string {
	return time.UnixMilli(millis).Sub(time.UnixMilli(0)).Round(time.Second).String()
}
