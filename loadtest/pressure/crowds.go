package pressure

// Reads that each fit in memory, but not all at once.

import (
	"context"

	"golang.org/x/sync/errgroup"

	"counterd/loadtest/rig"
)

func wideGets(ctx context.Context, t *trial) error {
	if err := t.serve(ctx, rig.Topic{}, config{}); err != nil {
		return err
	}
	if err := putWideRow(ctx, t.server, t.server.Table); err != nil {
		return err
	}
	c := t.server.Dial(rig.ConnectProto)
	t.Checked += maxItems
	return t.crowd("Get", 2*t.Callers, func() error { return getWideRow(ctx, c, t.server.Table) })
}

func topQueries(ctx context.Context, t *trial) error {
	scores := ranking{groups: 2 * t.Groups}
	if err := scores.serve(ctx, t); err != nil {
		return err
	}
	c := t.server.Dial(rig.ConnectProto)
	t.Checked += 10
	return t.crowd("Query", max(1, t.Callers/2), func() error { return scores.top(ctx, c, 10) })
}

// crowd makes a call from many callers at once, any of whom may be refused. Then it makes it alone, which must succeed.
func (t *trial) crowd(kind string, callers int, call func() error) error {
	var group errgroup.Group
	for range callers {
		group.Go(func() error { return t.mayRefuse(kind, promptInCrowd, call) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return t.mustServe(kind, call)
}
