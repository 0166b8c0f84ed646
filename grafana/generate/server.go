package main

func ingest() *board {
	return serverDashboard("ingest", "Ingest").
		WithPanel(figure("Events a second", "short", "sum("+rate("counterd_events_total")+")")).
		WithPanel(figure("Lag", "short", "sum(counterd_lag_records)")).
		WithPanel(fault("Streams stopped or failing", "short", "sum(counterd_stream_stopped + counterd_stream_failing > bool 0)")).
		WithPanel(fault("Lost offsets", "short", "sum(counterd_lost_offsets_total)")).
		WithPanel(graph("Events", "cps", "Every event has exactly one outcome.",
			line{"{{stream}} {{outcome}}", rate("counterd_events_total")})).
		WithPanel(graph("Lag", "short", "Records that Kafka holds and are not counted yet.",
			line{"{{stream}}", "counterd_lag_records"})).
		WithPanel(graph("Rejects", "cps", "Empty until an event is rejected. Run counterd rejects to see the events.",
			line{"{{stream}} {{rollup}} {{reason}}", rate("counterd_rejects_total")})).
		WithPanel(graph("Partitions furthest behind", "short", "One that lags alone has a hot key or a slow broker.",
			line{"{{stream}} {{topic}}/{{partition}}", "topk(10, counterd_partition_lag_records)"})).
		WithPanel(graph("Batch size", "short", "Mean events in a commit. Batches grow with the load.",
			line{"{{stream}}", rate("counterd_batch_events_sum") + " / " + rate("counterd_batch_events_count")})).
		WithPanel(graph("Batch time", "s", "Time to sort and commit a batch.",
			line{"{{stream}} p50", quantile(0.5, "le, stream", "counterd_batch_duration_seconds")},
			line{"{{stream}} p99", quantile(0.99, "le, stream", "counterd_batch_duration_seconds")})).
		WithPanel(graph("Age of the latest event", "s", "It also grows when producers send nothing.",
			line{"{{stream}}", "time() - max by (stream) (counterd_partition_event_time_seconds)"})).
		WithPanel(graph("Throttled by Kafka", "s", "Seconds of delay that quotas impose on fetches each second, over all brokers.",
			line{"{{stream}}", rate("counterd_kafka_throttled_seconds_total")})).
		WithPanel(graph("Search index lag", "s", "Empty without a search index.",
			line{"{{index}}", "counterd_index_lag_seconds"}))
}

func api() *board {
	const duration = "counterd_rpc_duration_seconds"
	return serverDashboard("api", "API").
		WithPanel(graph("Calls", "reqps", "Calls that were admitted.",
			line{"{{method}}", rate(duration+"_count") + " > 0"})).
		WithPanel(graph("Errors", "reqps", "Empty while no call fails. resource_exhausted is overload or a limit.",
			line{"{{method}} {{code}}", rate("counterd_rpc_errors_total") + " > 0"})).
		WithPanel(graph("Median latency", "s", "A stream, or a call that waits for Kafka, counts for its whole length.",
			line{"{{method}}", quantile(0.5, "le, method", duration)})).
		WithPanel(graph("99th percentile latency", "s", "One call in a hundred takes longer.",
			line{"{{method}}", quantile(0.99, "le, method", duration)})).
		WithPanel(graph("In progress", "short", "Calls and streams are each refused past --max-calls. If some keep waiting for memory, raise --memory.",
			line{"calls", "counterd_rpc_calls_in_flight"}, line{"streams", "counterd_rpc_streams_open"},
			line{"waiting for memory", "counterd_memory_waiting_calls"})).
		WithPanel(graph("Memory for work", "bytes", "The part of --memory that calls, connections and ingest share. Ingest may fill it, and gives way to calls.",
			line{"budget", "counterd_memory_budget_bytes"}, line{"reserved", "counterd_memory_reserved_bytes"},
			line{"connections", "counterd_memory_connections_bytes"}))
}

func engine() *board {
	return serverDashboard("engine", "Engine").
		WithPanel(figure("Store size", "bytes", "counterd_disk_used_bytes")).
		WithPanel(figure("Free disk", "bytes", "counterd_disk_free_bytes")).
		WithPanel(fault("Paused for lack of disk", "bool_yes_no", "counterd_disk_low")).
		WithPanel(fault("Corrupt", "bool_yes_no", "counterd_store_corrupt")).
		WithPanel(graph("Commits", "ops", "Concurrent commits share an fsync.",
			line{"commits", rate("counterd_commits_total")}, line{"fsyncs", rate("counterd_syncs_total")})).
		WithPanel(graph("Commit time", "s", "With the fsync.",
			line{"p50", quantile(0.5, "le", "counterd_commit_duration_seconds")},
			line{"p99", quantile(0.99, "le", "counterd_commit_duration_seconds")})).
		WithPanel(graph("Waiting for column locks", "short", "Mean number of batches that wait for columns which another holds.",
			line{"batches", rate("counterd_lock_wait_seconds_sum")})).
		WithPanel(graph("Log writes", "Bps", "Bytes written to the write-ahead log.",
			line{"written", rate("counterd_pebble_log_written_bytes_total")})).
		WithPanel(graph("Levels", "bytes", "Debt that keeps growing means that the disk cannot keep up.",
			line{"L{{level}}", "counterd_pebble_level_bytes"}, line{"compaction debt", "counterd_pebble_compaction_debt_bytes"})).
		WithPanel(graph("Read amplification", "short", "Sorted runs that a read may have to search.",
			line{"runs", "counterd_pebble_read_amplification"})).
		WithPanel(graph("Flushes and compactions", "ops", "Pebble's background work.",
			line{"flushes", rate("counterd_pebble_flushes_total")}, line{"compactions", rate("counterd_pebble_compactions_total")})).
		WithPanel(graph("Block cache", "ops", "Many misses call for more --memory.",
			line{"hits", rate("counterd_pebble_cache_hits_total")}, line{"misses", rate("counterd_pebble_cache_misses_total")})).
		WithPanel(graph("Memory", "bytes", "The process should stay under --memory.",
			line{"process", "process_resident_memory_bytes"}, line{"memtables", "counterd_pebble_memtable_bytes"},
			line{"block cache", "counterd_pebble_cache_bytes"})).
		WithPanel(graph("CPU", "short", "Cores in use.", line{"cores", rate("process_cpu_seconds_total")}))
}
