# Each alert is quiet at the first time, and fires at the second.
rule_files: [alerts.yml]

tests:
  - name: CounterdDown
    interval: 1m
    input_series:
      - {series: 'up{job="counterd"}', values: 1x9 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdDown",alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdDown"}
        eval_time: 13m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdDown", alertstate="firing", severity="critical", job="counterd"}'}

  - name: CounterdStreamStopped
    interval: 1m
    input_series:
      - {series: 'counterd_stream_stopped{job="counterd",stream="ads"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdStreamStopped",alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdStreamStopped"}
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdStreamStopped", alertstate="firing", severity="critical", job="counterd", stream="ads"}'}

  - name: CounterdStreamFailing
    interval: 1m
    input_series:
      - {series: 'counterd_stream_failing{job="counterd",stream="ads"}', values: 0x9 1x10}
      - {series: 'counterd_lag_known{job="counterd",stream="ads"}', values: 1x20}
      - {series: 'counterd_stream_stopped{job="counterd",stream="ads"}', values: 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdStreamFailing",alertstate="firing"}', eval_time: 13m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdStreamFailing"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdStreamFailing", alertstate="firing", severity="warning", job="counterd", stream="ads"}'}

  - name: CounterdLagging
    interval: 1m
    input_series:
      - {series: 'counterd_lag_records{job="counterd",stream="ads"}', values: 5000x19 7000x20}
      - {series: 'counterd_events_total{job="counterd",stream="ads",outcome="counted"}', values: 0+6000x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdLagging",alertstate="firing"}', eval_time: 19m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdLagging"}
        eval_time: 31m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdLagging", alertstate="firing", severity="warning", job="counterd", stream="ads"}'}

  - name: CounterdLostOffsets
    interval: 1m
    input_series:
      - {series: 'counterd_lost_offsets_total{job="counterd",stream="ads"}', values: 5x90 _x200 40x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdLostOffsets",alertstate="firing"}', eval_time: 80m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdLostOffsets"}
        eval_time: 295m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdLostOffsets", alertstate="firing", severity="critical", job="counterd", stream="ads"}'}

  - name: CounterdRejecting
    interval: 1m
    input_series:
      - {series: 'counterd_rejects_total{job="counterd",stream="ads",reason="bad_number",rollup="campaigns"}', values: 0+5x19 100+50x20}
      - {series: 'counterd_events_total{job="counterd",stream="ads",outcome="counted"}', values: 0+1000x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdRejecting",alertstate="firing"}', eval_time: 19m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdRejecting"}
        eval_time: 35m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdRejecting", alertstate="firing", severity="warning", job="counterd", stream="ads"}'}

  - name: CounterdStreamWarning
    interval: 1m
    input_series:
      - {series: 'counterd_stream_warnings{job="counterd",stream="ads"}', values: 0x9 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdStreamWarning",alertstate="firing"}', eval_time: 24m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdStreamWarning"}
        eval_time: 26m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdStreamWarning", alertstate="firing", severity="warning", job="counterd", stream="ads"}'}

  - name: CounterdClockWrong
    interval: 1m
    input_series:
      - {series: 'counterd_clock_warning{job="counterd"}', values: 0x9 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdClockWrong",alertstate="firing"}', eval_time: 24m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdClockWrong"}
        eval_time: 26m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdClockWrong", alertstate="firing", severity="warning", job="counterd"}'}

  - name: CounterdDiskFilling
    interval: 1m
    input_series:
      - {series: 'counterd_disk_free_bytes{job="counterd"}', values: 1000x60 1000-8x120}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdDiskFilling",alertstate="firing"}', eval_time: 60m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdDiskFilling"}
        eval_time: 150m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdDiskFilling", alertstate="firing", severity="warning", job="counterd"}'}

  - name: CounterdDiskLow
    interval: 1m
    input_series:
      - {series: 'counterd_disk_low{job="counterd"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdDiskLow",alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdDiskLow"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdDiskLow", alertstate="firing", severity="critical", job="counterd"}'}

  - name: CounterdIndexLagging
    interval: 1m
    input_series:
      - {series: 'counterd_index_lag_seconds{job="counterd",index="users"}', values: 400+60x30}
      - {series: 'counterd_index_rebuilding{job="counterd",index="users"}', values: 1x30}
      - {series: 'counterd_index_failing{job="counterd",index="users"}', values: 0x14 1x15}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdIndexLagging",alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdIndexLagging"}
        eval_time: 21m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdIndexLagging", alertstate="firing", severity="warning", job="counterd", index="users"}'}

  - name: CounterdIndexRowsRefused
    interval: 1m
    input_series:
      - {series: 'counterd_index_refused_rows{job="counterd",index="users"}', values: 0x9 2x59 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdIndexRowsRefused",alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdIndexRowsRefused"}
        eval_time: 69m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdIndexRowsRefused", alertstate="firing", severity="warning", job="counterd", index="users"}'}
      - {expr: 'ALERTS{alertname="CounterdIndexRowsRefused"}', eval_time: 71m, exp_samples: []}

  - name: CounterdStoreCorrupt
    interval: 1m
    input_series:
      - {series: 'counterd_store_corrupt{job="counterd"}', values: 0x9 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdStoreCorrupt",alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdStoreCorrupt"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdStoreCorrupt", alertstate="firing", severity="critical", job="counterd"}'}

  - name: CounterdConfigRefused
    interval: 1m
    input_series:
      - {series: 'counterd_config_ok{job="counterd"}', values: 1x9 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CounterdConfigRefused",alertstate="firing"}', eval_time: 13m, exp_samples: []}
      - expr: ALERTS{alertname="CounterdConfigRefused"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CounterdConfigRefused", alertstate="firing", severity="warning", job="counterd"}'}
