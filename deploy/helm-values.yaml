# Values for Dagster's official Helm chart, at the version of dagster in constraints.txt. Replace
# each value that says "example". docs/deployment.md has the secrets to create first.

global:
  postgresqlSecretName: crawl-pipeline-postgresql
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  postgresqlHost: &postgresql-host postgresql.example.internal
  postgresqlUsername: &postgresql-user dagster
  postgresqlDatabase: &postgresql-database dagster
  service:
    port: 5432

# The chart's roles are for launching pods, which our launcher never does.
rbacEnabled: false

dagster-user-deployments:
  enabled: true
  rbacEnabled: false
  # Only the code server publishes, so only it has a Google identity.
  serviceAccount:
    create: true
    name: crawl-pipeline
    annotations:
      iam.gke.io/gcp-service-account: crawl-pipeline@example-project.iam.gserviceaccount.com
  deployments:
    - name: crawl-pipeline
      # The daemon and the web server use it too, so that all have one version of Dagster.
      image: &image
        repository: registry.example.com/crawl-pipeline
        tag: "0.3.0"
        pullPolicy: IfNotPresent
      dagsterApiGrpcArgs: [--module-name, crawl_pipeline.definitions]
      port: &code-port 4000
      env: &settings
        - { name: ENVIRONMENT, value: prod }
        - { name: PROJECT_ID, value: example-project }
        - { name: CADENCE_RULES_PATH, value: /config/rules.toml }
        # For `crawl-pipeline tick` in this pod. The chart sets only DAGSTER_PG_PASSWORD.
        - { name: DAGSTER_PG_HOST, value: *postgresql-host }
        - { name: DAGSTER_PG_PORT, value: "5432" }
        - { name: DAGSTER_PG_DB, value: *postgresql-database }
        - { name: DAGSTER_PG_USER, value: *postgresql-user }
      # REDIS_URL, and any other setting that is secret.
      envSecrets:
        - name: &secret crawl-pipeline
      # publishers.json and rules.toml. A ConfigMap holds 1 MiB, and an indented list of 3,399 pages
      # fills over four fifths of it. Past that, remove the indentation (`jq -c`), or replace it
      # with a volume that both this pod and the status job can read.
      volumes: &volumes
        - name: config
          configMap: { name: crawl-pipeline-config }
      volumeMounts: &mounts
        - { name: config, mountPath: /config, readOnly: true }
      securityContext: &unprivileged
        runAsNonRoot: true
        allowPrivilegeEscalation: false
      resources:
        requests: { cpu: "1", memory: 1Gi }
        limits: { memory: 3Gi }
      # The probes check only the server, as a restart fixes neither a stopped schedule nor an outage.
      readinessProbe:
        # The chart supplies the command. Given one, older charts pass `enabled` on to Kubernetes.
        enabled: true
        periodSeconds: 20
        timeoutSeconds: 15
        failureThreshold: 3
      livenessProbe:
        exec:
          command: [dagster, api, grpc-health-check, --port, "4000"]
        initialDelaySeconds: 60
        periodSeconds: 60
        timeoutSeconds: 30
        failureThreshold: 3

# Runs are processes of the code server. A pod for each would be 1,440 pods a day.
runLauncher:
  type: CustomRunLauncher
  config:
    customRunLauncher:
      module: dagster
      class: DefaultRunLauncher
      config: {}

dagsterDaemon:
  image: *image
  heartbeatTolerance: 300
  livenessProbe:
    exec:
      command: [dagster-daemon, liveness-check]
    initialDelaySeconds: 60
    periodSeconds: 60
    timeoutSeconds: 30
    failureThreshold: 5
  runCoordinator:
    enabled: true
    type: QueuedRunCoordinator
    config:
      queuedRunCoordinator:
        dequeueIntervalSeconds: 1
        tagConcurrencyLimits:
          - key: crawl_pipeline/writes_markers
            value: { applyLimitPerUniqueValue: true }
            limit: 1
  # Turned on in additionalInstanceConfig instead, where the cancel timeout can be set.
  runMonitoring:
    enabled: false
  # The next tick is the retry.
  runRetries:
    enabled: false

additionalInstanceConfig:
  run_monitoring:
    enabled: true
    poll_interval_seconds: 15
    start_timeout_seconds: 120
    cancel_timeout_seconds: 60

computeLogManager:
  type: NoOpComputeLogManager

retention:
  enabled: true
  schedule:
    purgeAfterDays: 14
  sensor:
    # A map, because Helm merges this with the chart's default, which is one.
    purgeAfterDays: { failure: 2, skipped: 2, started: 2, success: 2 }

telemetry:
  enabled: false

# The UI has no login. Reach it with `kubectl port-forward`, which the policy below lets through.
ingress:
  enabled: false
dagsterWebserver:
  image: *image
  service:
    type: ClusterIP
    # The server listens on this port too, and without root it may not take the chart's 80.
    port: &web-port 3000
  readinessProbe:
    httpGet: { path: /server_info, port: *web-port }
    periodSeconds: 20
    timeoutSeconds: 10
    failureThreshold: 3

extraManifests:
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: "{{ .Release.Name }}-pipeline-no-ui-ingress"
    spec:
      podSelector: &webserver
        matchLabels:
          # The chart passes these manifests through Helm's templates.
          app.kubernetes.io/instance: &release "{{ .Release.Name }}"
          component: dagster-webserver
      policyTypes: [Ingress]

  # Whoever reaches the code server can start runs.
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: "{{ .Release.Name }}-pipeline-code-server"
    spec:
      podSelector:
        matchLabels: { app.kubernetes.io/instance: *release, component: user-deployments }
      policyTypes: [Ingress]
      ingress:
        - from:
            - podSelector: *webserver
            - podSelector:
                matchLabels: { app.kubernetes.io/instance: *release, component: dagster-daemon }
          ports:
            - { protocol: TCP, port: *code-port }

  # Fails when no tick has succeeded lately. It restarts nothing: alert on it.
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: "{{ .Release.Name }}-pipeline-status"
    spec:
      schedule: "*/5 * * * *"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          backoffLimit: 0
          activeDeadlineSeconds: 240
          ttlSecondsAfterFinished: 900
          template:
            spec:
              restartPolicy: Never
              automountServiceAccountToken: false
              volumes: *volumes
              containers:
                - name: status
                  # The same image as above.
                  image: registry.example.com/crawl-pipeline:0.3.0
                  command: [crawl-pipeline, status]
                  env: *settings
                  envFrom:
                    - secretRef: { name: *secret }
                  volumeMounts: *mounts
                  securityContext: *unprivileged
                  resources:
                    requests: { cpu: 100m, memory: 256Mi }
                    limits: { memory: 3Gi }
