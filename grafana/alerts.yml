groups:
  - name: counterd
    rules:
      - alert: CounterdDown
        expr: up{job="counterd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape counterd.
          action: Check the process, its log and the read token. Kafka holds the events until its retention ends.

      - alert: CounterdStreamStopped
        expr: counterd_stream_stopped == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A stream has stopped, and will not go on by itself.
          action: Run counterd status for the cause, then mend it or run the counterd reposition that it names.

      - alert: CounterdStreamFailing
        expr: (counterd_stream_failing == 1 or counterd_lag_known == 0) unless counterd_stream_stopped == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A stream cannot read all of its partitions.
          action: Run counterd status, and check the brokers and the login. It goes on by itself once they answer.

      # Measured against the stream's own pace, so that one rule suits any volume.
      - alert: CounterdLagging
        expr: counterd_lag_records > 60 * sum without (outcome) (rate(counterd_events_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A stream has more than a minute of work waiting in Kafka.
          action: If the lag is not falling, look at CPU and commit time, and give counterd more cores or a faster disk.

      # Offsets are mostly lost during a long outage, across which increase() would see nothing.
      - alert: CounterdLostOffsets
        expr: counterd_lost_offsets_total > (last_over_time(counterd_lost_offsets_total[30d] offset 1h) or 0 * counterd_lost_offsets_total)
        labels: {severity: critical}
        annotations:
          summary: Kafka dropped records before they were counted.
          action: Run counterd status for the gap, import those events from an archive, and lengthen the topic's retention.

      - alert: CounterdRejecting
        expr: sum without (reason, rollup) (rate(counterd_rejects_total[5m])) > 0.01 * sum without (outcome) (rate(counterd_events_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of a stream's events are rejected.
          action: Run counterd rejects, mend the producer or the config, then run counterd recount.

      - alert: CounterdStreamWarning
        expr: counterd_stream_warnings > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events lack a field that the rules read, or the stream's topics are not read.
          action: Run counterd status for the field, mend the producer or the config, then run counterd recount.

      - alert: CounterdClockWrong
        expr: counterd_clock_warning == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The machine's clock has jumped, or is in doubt.
          action: Run counterd status, and set the clock if it is wrong. Nothing expires by the time in doubt.

      - alert: CounterdDiskFilling
        expr: predict_linear(counterd_disk_free_bytes[1h], 6 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk is full within six hours.
          action: Grow the disk, or shorten a rollup's keep.

      - alert: CounterdDiskLow
        expr: counterd_disk_low == 1
        labels: {severity: critical}
        annotations:
          summary: Writes are refused and ingest is paused for lack of disk space.
          action: Free some space or grow the disk. Counting resumes by itself.

      # A rebuild that is going well may take any time.
      - alert: CounterdIndexLagging
        expr: counterd_index_lag_seconds > 300 unless (counterd_index_rebuilding == 1 and counterd_index_failing == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A search index is over five minutes behind its table.
          action: Run counterd status for the error, and check the search cluster. The index catches up by itself.

      - alert: CounterdIndexRowsRefused
        expr: counterd_index_refused_rows > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A search index lacks rows whose documents were refused.
          action: Run counterd status for the rows and the reasons. Correct the rows, or correct the index template and delete the index.

      - alert: CounterdStoreCorrupt
        expr: counterd_store_corrupt == 1
        labels: {severity: critical}
        annotations:
          summary: The store is damaged, and refuses every call.
          action: Stop counterd, check the disk, and run counterd restore into an empty folder.

      - alert: CounterdConfigRefused
        expr: counterd_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last reload was refused, so the old config still runs.
          action: Run counterd status for the cause, mend the file, and send SIGHUP before the next restart.
