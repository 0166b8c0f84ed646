package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"counterd/counters/event"
	"counterd/ingest"
	"counterd/ingest/kafka/wire"
)

const (
	// staleAfter is how long a partition's end is believed without news from its leader.
	staleAfter = 5 * time.Second
	// failuresToReport is how many failures in a row it takes for the status to show an error. A
	// leader change causes fewer.
	failuresToReport = 3
	// maxNotices bounds the notices about partitions. PartitionStatus has the rest.
	maxNotices = 20
	// throttleNotice is how long the status tells of a throttle after it has ended.
	throttleNotice = time.Minute
)

// Status is how far a stream has been counted. It speaks only of what is durable.
type Status struct {
	// Lag is the sum of the partitions' lags. Unless LagKnown, it is a lower bound.
	Lag      int64
	LagKnown bool
	// EventTime is the event time that the slowest partition has reached, in
	// Unix milliseconds, or zero if that is unknown. A partition that has caught
	// up holds nothing back; when all have, it is the latest event time counted.
	EventTime int64
	// Lost and Recreated are the partitions' sum and maximum. They never go down.
	Lost, Recreated int64

	// Stopped says that nothing is read until an operator acts.
	Stopped bool
	// Error says why some or all partitions are not being read, and what to do.
	Error string
	// Notices do not hold up reading.
	Notices []string

	// Fetches and FetchedBytes count up from the reader's creation.
	Fetches, FetchedBytes uint64
	// Throttled is the sum of the delays that quotas have imposed on those fetches.
	Throttled time.Duration

	Partitions []PartitionStatus
}

// PartitionStatus is how far one partition has been counted.
type PartitionStatus struct {
	// Position is the durable one: its Offset is the committed offset.
	Position
	// End is the last stable offset, or zero if no broker has said.
	End int64
	// Lag is the number of offsets up to End. Unless LagKnown, there may be more.
	Lag      int64
	LagKnown bool
	// EventTime is the latest event time counted from this partition, in Unix milliseconds, or zero.
	EventTime int64
	Error     string
}

// Status answers from memory, so it works while the brokers are down.
func (r *Reader) Status() Status {
	stored, _ := r.sink.Positions(event.SourceKafka)
	partitions, cluster := r.known()
	looked := cluster.layout.Topics != nil
	status := Status{
		LagKnown: looked && cluster.lastErr == nil,
		Fetches:  r.fetches.Load(), FetchedBytes: r.fetchedBytes.Load(), Throttled: cluster.throttled,
		Partitions: make([]PartitionStatus, 0, len(partitions)),
	}
	var (
		latest   int64
		holding  []int64 // the event times of partitions that have not caught up
		troubled []PartitionStatus
	)
	for _, p := range partitions {
		state := p.state()
		if state.position.placeholder && state.absent {
			continue
		}
		s := r.partitionStatus(p.id, state, stored[p.name], cluster.layout.Cluster)
		status.Partitions = append(status.Partitions, s)
		status.Lag, status.LagKnown = status.Lag+s.Lag, status.LagKnown && s.LagKnown
		status.Lost, status.Recreated = status.Lost+s.Lost, max(status.Recreated, s.Recreated)
		if latest = max(latest, s.EventTime); s.Lag > 0 || !s.LagKnown {
			holding = append(holding, s.EventTime)
		}
		if s.Error != "" {
			troubled = append(troubled, s)
		}
	}
	if status.EventTime = latest; len(holding) > 0 {
		status.EventTime = slices.Min(holding)
	}
	status.Notices = r.notices(status.Partitions, cluster)

	switch stop := r.stopReason(); {
	case stop != nil:
		status.Stopped, status.Error = true, stop.Error()
		status.LagKnown = status.LagKnown && cluster.seeds.conflict == nil
	case cluster.failures >= failuresToReport || cluster.lastErr != nil && (!looked || errors.Is(cluster.lastErr, ErrLogin)):
		status.Error = "cannot read from Kafka, and will keep trying: " + cluster.lastErr.Error()
	case len(troubled) > 0:
		status.Error = fmt.Sprintf("%s%s: %s", troubled[0].id(), andMore(len(troubled)-1), troubled[0].Error)
	}
	return status
}

func (r *Reader) partitionStatus(id wire.Partition, state partitionState, stored ingest.Position, cluster string) PartitionStatus {
	s := PartitionStatus{End: state.end, EventTime: stored.EventTime}
	var err error
	if s.Position, err = ParsePosition(id.String(), stored.Data); err != nil { // nothing is durable yet
		s.Position = Position{Topic: id.Topic, Partition: id.Index, Epoch: -1, Start: state.position.Start, Offset: state.position.Start}
	}
	switch {
	case state.absent:
	case s.replaced(state.endID):
		s.Lag = s.End
	default:
		s.Lag = max(s.End-s.Offset, 0)
	}
	diverged := state.position.truncated || state.position.blockedIn(cluster) || errors.Is(state.lastErr, errAhead)
	s.LagKnown = time.Since(state.seen) < staleAfter && (state.lastErr == nil || state.stuck()) && !diverged

	unreadable, isUnreadable := errors.AsType[*wire.BatchError](state.lastErr)
	switch {
	case state.position.truncated:
		s.Error = state.position.truncation()
	case isUnreadable:
		s.Error = r.describeBlocked(id, unreadable)
	case state.failures < failuresToReport:
	case state.stuck():
		s.Error = fmt.Sprintf("%v. If this lasts, say where to go on with `%s start|end|OFFSET`", state.lastErr, r.command())
	default:
		s.Error = state.lastErr.Error()
	}
	return s
}

func (r *Reader) command() string { return "counterd reposition " + r.options.Stream + " --to" }

func (p *Position) truncation() string {
	return fmt.Sprintf("the log was counted up to offset %d, but Kafka has truncated it to %d", p.Offset, p.agreed)
}

// describeBlocked names the ways past a batch that cannot be read.
func (r *Reader) describeBlocked(id wire.Partition, batch *wire.BatchError) string {
	remedy, target := "Repair the broker's copy", "OFFSET"
	if errors.Is(batch, wire.ErrTooLarge) {
		remedy = "Raise --memory"
	}
	if batch.Next > batch.Offset {
		target = fmt.Sprint(batch.Next)
	}
	return fmt.Sprintf("%v. %s, or skip the batch with `%s %s --topic %s --partition %d`",
		batch, remedy, r.command(), target, id.Topic, id.Index)
}

// stopReason says why the stream has stopped and names the choices, or returns nil.
func (r *Reader) stopReason() error {
	if !r.stopped.Load() {
		return nil
	}
	if err := r.seedConflict(); err != nil {
		return err
	}
	partitions, cluster := r.known()
	var truncated []Position
	for _, p := range partitions {
		position := p.state().position
		if position.blockedIn(cluster.layout.Cluster) {
			return fmt.Errorf("stream %s %w: its offsets belong to Kafka cluster %q, but the brokers are cluster %q. "+
				"Point counterd back at the first, or choose: `%[5]s start` counts all that this cluster holds, "+
				"`--to end` only what arrives from now on, and `--to OFFSET` goes on from there",
				r.options.Stream, ErrStopped, position.Cluster, cluster.layout.Cluster, r.command())
		}
		if position.truncated {
			truncated = append(truncated, position)
		}
	}
	if len(truncated) == 0 {
		return nil
	}
	first, only := truncated[0], ""
	if len(truncated) > 1 {
		only = fmt.Sprintf(" --topic %s --partition %d", first.Topic, first.Partition)
	}
	return fmt.Errorf("stream %s %w: in %s%s, %s. The counts keep the records that Kafka lost. Choose: "+
		"`%s %d%s` counts what was written since, `--to end` skips that, and `--to start` counts the whole log again",
		r.options.Stream, ErrStopped, first.id(), andMore(len(truncated)-1), first.truncation(), r.command(), first.agreed, only)
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", n)
}

func (r *Reader) notices(partitions []PartitionStatus, cluster clusterState) []string {
	var notices, gaps []string
	if time.Since(cluster.throttledUntil) < throttleNotice {
		notices = append(notices, fmt.Sprintf("a Kafka quota is slowing reading down: fetches have been throttled for %s in all",
			cluster.throttled.Round(time.Millisecond)))
	}
	for _, s := range cluster.seeds.neverAnswered {
		if !cluster.unreachable {
			notices = append(notices, fmt.Sprintf("%s has never answered, so it may be of another cluster: %v", s.addr, s.err))
		}
	}
	recreated, positions := map[string]int64{}, make([]Position, len(partitions))
	for i, p := range partitions {
		recreated[p.Topic], positions[i] = max(recreated[p.Topic], p.Recreated), p.Position
	}
	for _, gap := range reportGaps(positions) {
		gaps = append(gaps, gap.Message)
	}
	for _, name := range r.options.Topics {
		if topic, listed := cluster.layout.Topics[name]; listed && topic.Err == nil && len(topic.Leads) == 0 {
			notices = append(notices, fmt.Sprintf("topic %s does not exist; it will be read once it does", name))
		}
		if n := recreated[name]; n > 0 {
			notices = append(notices, fmt.Sprintf(
				"topic %s was deleted and made again (times: %d); each new one is read from its start", name, n))
		}
	}
	if len(gaps) > maxNotices {
		gaps = append(gaps[:maxNotices], fmt.Sprintf("%d more runs of offsets were not counted", len(gaps)-maxNotices))
	}
	if notices = append(notices, gaps...); cluster.publishErr != nil && !cluster.unreachable {
		notices = append(notices, fmt.Sprintf("lag tools cannot see the offsets in group %s: %v", r.options.Group, cluster.publishErr))
	}
	return notices
}
