groups:
  - name: pruneguard
    rules:
      - alert: PruneguardDown
        expr: absent(pruneguard_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready. Protected deletes are refused, and the others follow the failure policy.
      - alert: PruneguardNoLeader
        expr: max(pruneguard_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica leads, so deferred deletes, clean-up and certificate renewal have stopped.
      - alert: PruneguardNotRegistered
        expr: max(pruneguard_registered) == 0 and max(pruneguard_leader) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A webhook configuration named pruneguard is missing, so its reviews do not arrive.
      - alert: PruneguardUnjudgedReviews
        expr: >-
          sum by (cause) (rate(pruneguard_unjudged_reviews_total[5m])) > 0 or
          sum by (cause) (rate(pruneguard_unjudged_reviews_total{cause="uncounted"}[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reviews keep being answered without a verdict, or prunes have passed the mass-prune limit uncounted.
      - alert: PruneguardSlowReviews
        expr: histogram_quantile(0.99, sum by (le) (rate(pruneguard_review_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes more than a second, of the three that the API server waits.
      - alert: PruneguardDeferredDeleteOverdue
        expr: max(pruneguard_deferred_deletes{state="overdue"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Helm was told that an object is deleted, and something still needs it.
      - alert: PruneguardStranded
        expr: max by (state) (pruneguard_stranded_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects have lost their controller or something that they need, and cannot finish being deleted.
      - alert: PruneguardUnreadableRecord
        expr: max(pruneguard_unreadable_records) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A stored record cannot be read. If it is a deferred delete, that is not carried out.
      - alert: PruneguardDeletePending
        expr: sum(pruneguard_pending_deletes) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A deployer's delete was refused and is still not done, so the cluster differs from Git.
      - alert: PruneguardForgottenPrune
        expr: max(pruneguard_forgotten_prunes) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Flux will not try a refused prune again, so the object stays although it has left Git.
      - alert: PruneguardConfirmationAwaited
        expr: max(pruneguard_awaited_confirmations) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A deletion would destroy something protected, and waits until that is confirmed or undone.
      - alert: PruneguardMassPrune
        expr: max(pruneguard_mass_prunes) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A deployer would prune most of a root's workloads, and waits until that is confirmed or reverted.
      - alert: PruneguardLabelLost
        expr: max(pruneguard_lost_labels) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A mode or a protect label has disappeared, so what it covered is no longer guarded.
      - alert: PruneguardVolumeKept
        expr: max(pruneguard_kept_volume_bytes) > (max(pruneguard_kept_volume_bytes offset 1d) or vector(0))
        for: 15m
        labels: {severity: info}
        annotations:
          summary: More is kept for deleted claims than a day ago. If a delete was a mistake, restore its volume in time.
      - alert: PruneguardVolumeOverdue
        expr: max(pruneguard_kept_volumes{state="overdue"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A kept volume should have gone by now, and its disk still costs money.
      - alert: PruneguardUnreadKinds
        expr: max(pruneguard_unread_kinds) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some kinds cannot be listed, and their objects are not guarded.
      - alert: PruneguardStaleKinds
        expr: max(pruneguard_stale_kinds{essential="true"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A kind that needs rest on is not being followed, so a new need can be missed.
      - alert: PruneguardBadProfile
        expr: max(pruneguard_bad_profiles) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One of your profiles does not load.
      - alert: PruneguardLoopFailing
        expr: sum by (loop) (rate(pruneguard_loop_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A background loop keeps failing.
      - alert: PruneguardCertificateExpiring
        expr: min(pruneguard_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires within a week, and should have been renewed by now.
