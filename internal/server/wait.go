package server

import (
	"context"
	"slices"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/base/fault"
	"counterd/ingest/kafka"
)

const (
	// defaultWait bounds a wait whose caller has set no deadline.
	defaultWait = time.Minute
	// answerMargin ends a wait just before the caller's deadline, so the caller learns what was missing.
	answerMargin = 50 * time.Millisecond
)

func (s *sources) Wait(ctx context.Context, streams []string, all bool, offsets []*v1.Offset) error {
	deadline, set := ctx.Deadline()
	if !set {
		deadline = time.Now().Add(defaultWait)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-min(answerMargin, time.Until(deadline)/10)))
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	for {
		current := s.current.Load()
		err := current.wait(ctx, streams, all, offsets)
		if err == nil || ctx.Err() != nil || current.replaced.Err() == nil {
			return classifyKafka(err)
		}
	}
}

func (r *readers) wait(ctx context.Context, streams []string, all bool, offsets []*v1.Offset) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.replaced, cancel)()

	goals := map[string][]kafka.Offset{}
	for _, o := range offsets {
		read := false
		for _, stream := range streams {
			if src := r.byStream[stream]; src != nil && r.client != nil && slices.Contains(src.topics, o.Topic) {
				goals[stream], read = append(goals[stream], kafka.Offset{Topic: o.Topic, Partition: o.Partition, Offset: o.Offset}), true
			}
		}
		if !read {
			return fault.Invalid.Errorf("cannot wait for topic %.100q: it does not feed what is being read", o.Topic)
		}
	}
	for _, stream := range streams {
		src := r.byStream[stream]
		if src == nil || r.client == nil {
			continue
		}
		if src.failure.Load() != nil || src.reader == nil {
			return fault.Precondition.Errorf("stream %s has stopped; its status says why", stream)
		}
		if all {
			if err := src.reader.Wait(ctx); err != nil {
				return err
			}
		}
		if len(goals[stream]) > 0 {
			if err := src.reader.Wait(ctx, goals[stream]...); err != nil {
				return err
			}
		}
	}
	return nil
}
