// Command valkey counts a Kafka topic into Valkey, exactly once.
//
//	valkey BROKERS TOPIC END,END... WARM-UP VALKEY
//
// A worker on each core sums its partitions' events in maps, and commits the
// sums with their offsets in one pipelined MULTI while it fills the next maps.
// It prints the nanoseconds that took, then each cell.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	batchEvents  = 100_000
	warmUpEvents = 10_000 // of each partition: sonic compiles its decoder on first use
)

type job struct {
	brokers       []string
	topic, valkey string
}

func main() {
	if len(os.Args) != 6 {
		log.Fatal("usage: valkey BROKERS TOPIC END,END... WARM-UP VALKEY")
	}
	debug.SetGCPercent(400) // the heap is small and short-lived
	j := job{brokers: strings.Split(os.Args[1], ","), topic: os.Args[2], valkey: os.Args[5]}
	if err := j.measure(strings.Split(os.Args[3], ",")); err != nil {
		log.Fatal(err)
	}
}

func (j job) measure(endTexts []string) error {
	var ends, warmUpEnds []int64
	for _, text := range endTexts {
		end, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return err
		}
		ends, warmUpEnds = append(ends, end), append(warmUpEnds, min(end, warmUpEvents))
	}
	conn, err := redis.Dial("tcp", j.valkey)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := j.count(warmUpEnds); err != nil {
		return err
	}
	if _, err := conn.Do("FLUSHALL", "SYNC"); err != nil {
		return err
	}
	started := time.Now()
	if err := j.count(ends); err != nil {
		return err
	}
	fmt.Println(time.Since(started).Nanoseconds())
	return printCells(conn)
}

// count returns once every event below the partitions' ends is committed.
func (j job) count(ends []int64) error {
	group, ctx := errgroup.WithContext(context.Background())
	workers := min(runtime.GOMAXPROCS(0), len(ends))
	for worker := range workers {
		own := map[int32]int64{}
		for partition := worker; partition < len(ends); partition += workers {
			if ends[partition] > 0 {
				own[int32(partition)] = ends[partition]
			}
		}
		batches := make(chan *batch)
		group.Go(func() error {
			defer close(batches)
			return j.consume(ctx, own, batches)
		})
		group.Go(func() error { return j.commit(batches) })
	}
	return group.Wait()
}

func (j job) consume(ctx context.Context, ends map[int32]int64, batches chan<- *batch) error {
	starts := map[int32]kgo.Offset{}
	for partition := range ends {
		starts[partition] = kgo.NewOffset().At(0)
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(j.brokers...),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{j.topic: starts}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for b := newBatch(&batch{}); len(ends) > 0; {
		fetches := client.PollRecords(ctx, batchEvents-b.events)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			end, open := ends[record.Partition]
			if !open {
				continue
			}
			if err := b.add(record); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
			if record.Offset+1 == end {
				delete(ends, record.Partition)
			}
		}
		if b.events == batchEvents || len(ends) == 0 {
			select {
			case batches <- b:
				b = newBatch(b)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (j job) commit(batches <-chan *batch) error {
	conn, err := redis.Dial("tcp", j.valkey)
	if err != nil {
		return err
	}
	defer conn.Close()
	for b := range batches {
		if err := b.commit(conn); err != nil {
			return err
		}
	}
	return nil
}

func printCells(conn redis.Conn) error {
	out := bufio.NewWriter(os.Stdout)
	for cursor := 0; ; {
		var keys []string
		reply, err := redis.Values(conn.Do("SCAN", cursor, "COUNT", 10_000, "TYPE", "string"))
		if err != nil {
			return err
		}
		if _, err := redis.Scan(reply, &cursor, &keys); err != nil {
			return err
		}
		if len(keys) > 0 {
			values, err := redis.Strings(conn.Do("MGET", redis.Args{}.AddFlat(keys)...))
			if err != nil {
				return err
			}
			for i, key := range keys {
				fmt.Fprintf(out, "%s\t%s\n", formatKey(key), values[i])
			}
		}
		if cursor == 0 {
			return out.Flush()
		}
	}
}
