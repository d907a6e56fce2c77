# Alerts for a fleet of rocready agents, pushed or scraped. docs/fleet.md explains each.
# Page on `critical`, make a ticket of `warning`, and send `info` to nobody.
groups:
  - name: rocready
    rules:
      # Every replica of the last 30 minutes: SaladCloud moves a failing one within minutes, so
      # the present alone would hide a fault that follows the image. `node` is the machine, or
      # the instance where there is no machine id.
      - record: instance:rocready_info:seen30m
        expr: |
          label_replace(
            label_replace(
              topk by (job, instance) (1,
                group by (job, instance, container_group, machine_id) (
                  last_over_time(rocready_info[30m]))),
              "node", "$1", "instance", "(.+)"),
            "node", "$1", "machine_id", "(.+)")

      # Not ready, for a reason that someone can act on. A full GPU, a slow probe, the old proof
      # that those lead to and an app that is still loading are no such reason.
      - record: instance:rocready_cause:failing
        expr: |
          (
            rocready_cause{status="fail",
              cause!~"gpu_busy|probe_slow|agent_error|stale|app_unready|shutting_down"}
            and on (job, instance) rocready_ready == 0
          )
          * on (job, instance) group_left (container_group, machine_id, node)
            instance:rocready_info:seen30m

      - record: cause:rocready_failed_nodes:count30m
        expr: |
          count by (job, container_group, cause, fault) (
            group by (job, container_group, cause, fault, node) (
              last_over_time(instance:rocready_cause:failing[30m])
              unless on (job, instance) last_over_time(rocready_ready[30m]) == 1))

      # A cause that moving will not cure. A few bad nodes are normal in a large group, so a
      # cause that may be the node's must also be on most of them.
      - record: cause:rocready_failed_nodes:widespread
        expr: |
          cause:rocready_failed_nodes:count30m{fault=~"image|config"} >= 3
          or
          (cause:rocready_failed_nodes:count30m >= 3)
            > on (job, container_group) group_left ()
          0.5 * count by (job, container_group) (
            group by (job, container_group, node) (instance:rocready_info:seen30m))

      # Gone without a goodbye, and not because one of its probes failed.
      - record: instance:rocready_info:silent
        expr: |
          instance:rocready_info:seen30m
          unless on (job, instance) rocready_ready
          unless on (job, instance) last_over_time(rocready_finding{cause="shutting_down"}[30m])
          and on (job, instance) last_over_time(rocready_started[30m]) == 1
          and on (job, instance) last_over_time(rocready_live[30m]) == 1

      - alert: RocreadyImageFault
        expr: cause:rocready_failed_nodes:widespread{fault=~"image|config"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cause }} on {{ $value }} nodes: fix the {{ $labels.fault }}. Moving will not help."

      - alert: RocreadyMostNodesFail
        expr: cause:rocready_failed_nodes:widespread{fault!~"image|config"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cause }} on {{ $value }} nodes, most of the group: suspect the image, the settings or the GPU class."

      # For groups too small to reach three nodes.
      - alert: RocreadyGroupDown
        expr: |
          count by (job, container_group) (instance:rocready_cause:failing)
            ==
          count by (job, container_group) (
            instance:rocready_info:seen30m and on (job, instance) rocready_ready)
          unless on (job, container_group) cause:rocready_failed_nodes:widespread
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Every replica of the group is failing ({{ $value }} in all)."

      - alert: RocreadyReplicaFailing
        expr: |
          instance:rocready_cause:failing
          unless on (job, container_group, cause) cause:rocready_failed_nodes:widespread
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.cause }} on {{ $labels.node }}:
            {{ if eq $labels.fault "node" }}move it.
            {{- else if eq $labels.fault "unknown" }}read its log, and move it if it lasts.
            {{- else }}fix the {{ $labels.fault }}.{{ end }}

      # SaladCloud takes nodes away without warning, so one silent replica is routine.
      - alert: RocreadyReplicaSilent
        expr: instance:rocready_info:silent
        for: 2m
        labels: {severity: info}
        annotations:
          summary: "The replica on {{ $labels.node }} went silent. Most likely its node was taken away."

      # Not critical, because a group that is stopped on purpose looks the same.
      - alert: RocreadyManySilent
        expr: |
          (count by (job, container_group) (instance:rocready_info:silent) >= 3)
            > 0.2 * count by (job, container_group) (instance:rocready_info:seen30m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas went silent. Unless the group was stopped or changed, check it and the receiver."

      # The agent's own judgement, which knows ROCREADY_INTERVAL and the pause.
      - alert: RocreadyProofOld
        expr: |
          rocready_finding{cause="stale"}
          * on (job, instance) group_left (container_group, node) instance:rocready_info:seen30m
          unless on (job, instance) instance:rocready_cause:failing
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No recent proof on {{ $labels.node }}. `rocready status` shows why rounds do not pass."

      # Both times are the node's, so a wrong clock cancels out.
      - alert: RocreadyProofOldWhileBusy
        expr: |
          (timestamp(rocready_last_proof_timestamp_seconds)
            - rocready_last_proof_timestamp_seconds > 6 * 3600)
          and on (job, instance) rocready_finding{cause="gpu_busy"}
        labels: {severity: info}
        annotations:
          summary: "The GPU is too full to be proven, and was last proven {{ $value | humanizeDuration }} ago."

      - alert: RocreadyVramFull
        expr: rocready_gpu_memory_used_bytes / rocready_gpu_memory_total_bytes > 0.98
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "GPU {{ $labels.gpu }} has {{ $value | humanizePercentage }} of its VRAM in use."

      - alert: RocreadyGpuHot
        expr: |
          rocready_gpu_temperature_celsius{sensor="edge"} > 95
          or rocready_gpu_temperature_celsius{sensor=~"hotspot|mem"} > 105
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.gpu }} is at {{ $value }} °C ({{ $labels.sensor }}). If it has slowed down, move it."

      - alert: RocreadyProofSlow
        expr: rocready_gpu_probe_duration_seconds > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The proof on GPU {{ $labels.gpu }} takes {{ $value | humanizeDuration }}. At ROCREADY_TIMEOUT it would count as a hang."

      - alert: RocreadySamplesDropped
        expr: count by (job) (increase(rocready_remote_write_dropped_samples_total[30m]) > 0)
        labels: {severity: info}
        annotations:
          summary: "Samples from {{ $value }} of the replicas were dropped. Their logs say why."
