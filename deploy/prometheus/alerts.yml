# Alert rules for a scrape job named "shamba". docs/alerts.md says what to do about each.
# API replicas all report the same home, so rules about the home take the max of them.
groups:
  - name: shamba-services
    rules:
      - alert: ShambaDown
        expr: up{job="shamba"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A service does not answer its scrapes."}

      - alert: ShambaRestarting
        expr: changes(process_start_time_seconds{job="shamba"}[30m]) >= 3
        labels: {severity: page}
        annotations: {summary: "A service keeps exiting."}

      - alert: ShambaNotReady
        expr: shamba_part_ready == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A part cannot do its work. /readyz says why."}

      - alert: ShambaHomeUnreadable
        expr: shamba_home_readable == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The tables or the control database do not answer."}

      - alert: ShambaPartBehind
        expr: shamba_part_lag_seconds > 900
        labels: {severity: ticket}
        annotations: {summary: "A part has not caught up for 15 minutes."}

      - alert: ShambaErrorsLogged
        expr: increase(shamba_log_entries_total{level="error"}[1h]) > 10
        labels: {severity: ticket}
        annotations: {summary: "A service has logged over ten errors in an hour."}

  - name: shamba-intake
    rules:
      - alert: ShambaNoReadings
        expr: >-
          min by (job) (shamba_table_age_seconds{table="readings"}) > 3 * 3600
          and max by (job) (shamba_gateways{state!="never_seen"}) > 0
        labels: {severity: page}
        annotations: {summary: "No reading has been stored for three hours."}

      - alert: ShambaIntakeSlow
        expr: >-
          rate(shamba_intake_delay_seconds_sum[10m]) / rate(shamba_intake_delay_seconds_count[10m])
          > 30
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Receipts take over 30 s, so agents are sending batches again."}

      - alert: ShambaManyRejects
        expr: >-
          sum by (job) (increase(shamba_intake_readings_total{outcome="rejected"}[1h]))
          > 100 + 0.05 * sum by (job) (increase(shamba_intake_readings_total[1h]))
          or sum by (job) (increase(shamba_intake_refused_messages_total[1h]))
          > 10 + 0.05 * sum by (job) (increase(shamba_intake_messages_total[1h]))
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Over one reading or message in twenty is being set aside."}

      - alert: ShambaNoWorker
        expr: >-
          count by (job) (shamba_bridge_waiting_messages)
          unless count by (job) (shamba_kafka_lag_messages)
        for: 5m
        labels: {severity: page}
        annotations: {summary: "A bridge is running, and no worker is."}

      - alert: ShambaKafkaBacklog
        expr: sum by (job) (shamba_kafka_lag_messages) > 10000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Workers are not keeping up with Kafka."}

      - alert: ShambaBridgeBlocked
        expr: shamba_bridge_waiting_messages > 1000
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Kafka is not taking the bridge's messages."}

  - name: shamba-home
    rules:
      - alert: ShambaGatewaysSilent
        expr: >-
          max by (job) (shamba_gateways{state="silent"})
          > 0.25 * max by (job) (shamba_gateways{state="heard"})
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Over a fifth of the gateways have been silent for a day."}

      - alert: ShambaReadingsLost
        expr: max by (job) (delta(shamba_gateway_readings{state="lost"}[6h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "A gateway reports that it has lost readings."}

      - alert: ShambaScoresNotUpdated
        expr: >-
          min by (job) (shamba_table_age_seconds{table="scores"}) > 26 * 3600
          and max by (job) (shamba_scores{status="ok"}) > 0
        labels: {severity: page}
        annotations: {summary: "A night has passed without a new score."}

      - alert: ShambaScoresStale
        expr: >-
          max by (job) (shamba_scores{status="stale"})
          > 0.25 * max by (job) (shamba_scores{status="ok"})
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Over a fifth of the scores are stale."}

      - alert: ShambaNoModel
        expr: max by (job) (shamba_scores{status="no_model"}) > 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "Customers have no score, because no model is live."}

      - alert: ShambaDiskFilling
        expr: shamba_disk_free_bytes < 0.1 * shamba_disk_size_bytes
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Under a tenth of the home's disk is free."}

      - alert: ShambaBackupOld
        expr: min by (job) (shamba_backup_age_seconds) > 26 * 3600
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "No backup has finished in the last day."}
