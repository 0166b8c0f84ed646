package enginetest

import (
	"fmt"
	"sync/atomic"
	"time"

	"counterd/base/clock"
	"counterd/engine"
)

// Clocks are those of a machine on which tests let time pass, or set the clock wrong.
type Clocks struct {
	// base is the true time, less passed.
	base func() time.Time
	// These are in milliseconds.
	passed, wrongBy, booted atomic.Int64
}

// StoppedAt returns clocks that move only when told to.
func StoppedAt(t time.Time) *Clocks { return &Clocks{base: func() time.Time { return t }} }

// Running returns clocks that also keep pace with the real ones.
func Running() *Clocks { return &Clocks{base: time.Now} }

// TrueTime returns what a clock that is right shows.
func (c *Clocks) TrueTime() time.Time { return time.UnixMilli(c.base().UnixMilli() + c.passed.Load()) }

// Advance lets time pass.
func (c *Clocks) Advance(d time.Duration) { c.passed.Add(d.Milliseconds()) }

// SetClock makes a time the true one, as far as any witness can tell.
func (c *Clocks) SetClock(now time.Time) { c.Advance(now.Sub(c.TrueTime())) }

// SetWrongBy sets the machine's clock this far ahead of the true time.
func (c *Clocks) SetWrongBy(d time.Duration) { c.wrongBy.Store(d.Milliseconds()) }

// Reboot leaves the next engine no witness to the time since the last one ran.
func (c *Clocks) Reboot() { c.booted.Store(c.TrueTime().UnixMilli()) }

// Machine returns the clocks of the present boot.
func (c *Clocks) Machine() clock.Machine {
	booted := c.booted.Load()
	return clock.Machine{
		Wall:   func() time.Time { return c.TrueTime().Add(time.Duration(c.wrongBy.Load()) * time.Millisecond) },
		Uptime: func() time.Duration { return c.TrueTime().Sub(time.UnixMilli(booted)) },
		Boot:   fmt.Sprint(booted),
	}
}

// Tune gives an engine these clocks.
func (c *Clocks) Tune(o *engine.Options) { o.Machine = c.Machine() }
