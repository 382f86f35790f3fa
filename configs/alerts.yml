# Prometheus alert rules for Stationgate. They expect a scrape job named "stationgate".
# docs/monitoring.md describes each metric.
groups:
  - name: stationgate
    rules:
      - alert: StationgateUnreachable
        expr: up{job="stationgate"} == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer: the link, the PC or the daemon is down"

      - alert: StationgateInputDown
        expr: stationgate_input_up == 0 or stationgate_alarm{id="silent"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }}: nothing comes from {{ or $labels.input $labels.source }}"

      - alert: StationgateSinkDown
        expr: stationgate_sink_flowing == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not get everything through to sink {{ $labels.sink }}; bulletins wait on disk"

      # For a sink with a delay, or a fallback, raise the limit above that wait.
      - alert: StationgateBacklogIsOld
        expr: stationgate_sink_oldest_age_seconds > 30 * 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: a bulletin has waited {{ $value | humanizeDuration }} for {{ $labels.sink }}"

      - alert: StationgateSpoolFull
        expr: stationgate_spool_full == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }}: the spool is full, and intake has paused"

      - alert: StationgateLittleRoom
        expr: stationgate_spool_time_left_seconds < 7 * 24 * 3600
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: the disk would outlast an outage of only {{ $value | humanizeDuration }}"

      - alert: StationgateBulletinsLost
        expr: >-
          increase(stationgate_spool_dropped_total[1h]) > 0
          or increase(stationgate_spool_damaged_total[1h]) > 0
          or stationgate_alarm{id="lost"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost bulletins; see stationgate status"

      - alert: StationgateNewGaps
        expr: delta(stationgate_series_slots{state=~"missing|unfillable"}[1h]) > 5
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }} of station {{ $labels.station }} has new gaps"

      # Every other alarm: held bulletins, a refused reload, a drifting clock, a missing binding.
      - alert: StationgateAlarm
        expr: stationgate_alarm{id!~"down|silent|full|lost"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.source }} has the alarm {{ $labels.id }}; stationgate status says what to do"
