# Values for Dagster's official Helm chart, at the version of dagster in constraints.txt.
# Replace each value that says "example". docs/deployment.md has the secrets to create first.

global:
  postgresqlSecretName: crawl-pipeline-postgresql
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  postgresqlHost: postgresql.example.internal
  postgresqlUsername: dagster
  postgresqlDatabase: dagster

dagster-user-deployments:
  enabled: true
  deployments:
    - name: crawl-pipeline
      image:
        repository: registry.example.com/crawl-pipeline
        tag: "0.1.0"
        pullPolicy: IfNotPresent
      dagsterApiGrpcArgs: [--module-name, crawl_pipeline.definitions]
      port: 4000
      env:
        - { name: ENVIRONMENT, value: prod }
        - { name: PROJECT_ID, value: example-project }
      # REDIS_URL, and CORPUS_API_JWK_JSON and SENTRY_DSN if you use them.
      envSecrets:
        - name: crawl-pipeline
      volumes:
        - name: config
          configMap: { name: crawl-pipeline-config }
      volumeMounts:
        - { name: config, mountPath: /config, readOnly: true }
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
      resources:
        requests: { cpu: "1", memory: 1Gi }
        limits: { memory: 3Gi }

# Runs are processes of the code server. A pod for each would be 1,440 pods a day.
runLauncher:
  type: CustomRunLauncher
  config:
    customRunLauncher:
      module: dagster
      class: DefaultRunLauncher
      config: {}

dagsterDaemon:
  runCoordinator:
    enabled: true
    type: QueuedRunCoordinator
    config:
      queuedRunCoordinator:
        dequeueIntervalSeconds: 1
        tagConcurrencyLimits:
          - key: crawl_pipeline/writes_markers
            value:
              applyLimitPerUniqueValue: true
            limit: 1
  runMonitoring:
    enabled: true
    pollIntervalSeconds: 15
    startTimeoutSeconds: 120
    maxResumeRunAttempts: 0
  # The next tick is the retry.
  runRetries:
    enabled: false

computeLogManager:
  type: NoOpComputeLogManager

retention:
  enabled: true
  schedule:
    purgeAfterDays: 14
  sensor:
    purgeAfterDays: 2

telemetry:
  enabled: false

# The UI has no login. Reach it with `kubectl port-forward`, which the policy below lets through.
ingress:
  enabled: false
dagsterWebserver:
  service:
    type: ClusterIP
extraManifests:
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: crawl-pipeline-no-ui-ingress
    spec:
      podSelector:
        matchLabels:
          component: dagster-webserver
      policyTypes: [Ingress]
