groups:
  - name: blobsluice
    rules:
      - alert: BlobsluiceRoleMissing
        expr: max by (role) (blobsluice_nodes) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has no {{ $labels.role }}, so nothing loads."
      - alert: BlobsluiceCoordinatorDown
        expr: absent(blobsluice_nodes)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Loads go on, but a lost scanner's containers are not handed over, and new nodes get no work.
      - alert: BlobsluicePipelineStopped
        expr: max by (pipeline) (blobsluice_pipeline_faults) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Something stops work on {{ $labels.pipeline }}. `blobsluice list` gives the cause and the remedy."
      - alert: BlobsluiceBacklogOld
        expr: max by (pipeline) (blobsluice_oldest_waiting_seconds) > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.pipeline }} has waited half an hour. Add decoders, unless the Destination is busy."
      - alert: BlobsluiceFilesFailed
        # A new process may count a failure before it is first scraped, and `increase` does not see that one.
        expr: >
          sum by (pipeline) (
            increase(blobsluice_files_total{outcome="failed"}[1h]) > 0
            or (
              max_over_time(blobsluice_files_total{outcome="failed"}[1h]) > 0
              unless last_over_time(blobsluice_files_total{outcome="failed"}[1h] offset 1h)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Files of {{ $labels.pipeline }} failed. `blobsluice status --state failed` says why."
      - alert: BlobsluiceRowsRejected
        expr: >
          sum by (pipeline) (increase(blobsluice_rejects_total[1h]))
          > 0.01 * sum by (pipeline) (increase(blobsluice_rows_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects more than one row in a hundred."
      - alert: BlobsluiceLate
        expr: max by (pipeline) (blobsluice_late) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A rule or a partner of {{ $labels.pipeline }} is late. `status` says which."
      - alert: BlobsluiceNotificationsMissing
        expr: sum by (pipeline) (increase(blobsluice_unannounced_files_total[1h])) > 10
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Scans of {{ $labels.pipeline }} keep finding files that no event announced. Check the subscription."
      - alert: BlobsluiceThrottled
        expr: sum(rate(blobsluice_throttles_total[10m])) > 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A storage account keeps throttling. Lower `downloads`, or lengthen `interval`.
      - alert: BlobsluiceRedisDown
        expr: min(blobsluice_redis_up) == 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Loaders cannot reach Redis. Loads stay correct, and repeated events cost more.
