# `docker compose up` serves the model in ./model_store, or the bundled sample until there is one. To train here:
#   TRAIN_FILE=tickets.csv TRAIN_LABELS=tags docker compose up
# docs/deployment.md lists the variables and the profiles.
name: jmllc

x-jmllc: &jmllc
  image: ${COMPOSE_PROJECT_NAME}-train
  pull_policy: never # `train` builds it
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Dask's workers read the data themselves, so it has one path everywhere.
x-data: &data
  type: bind
  source: ${TRAIN_DIR:-.}
  target: /data
  read_only: true

# A container listens beyond loopback, so feedback needs keys. Setting them switches it on.
x-feedback:
  - &password PGPASSWORD=${FEEDBACK_PASSWORD:-}
  - &shared JMLLC_SHARED_FEEDBACK=${FEEDBACK_DIR:+1} # the host's programs may open the file too
  - &corrections ${FEEDBACK_DIR:-feedback}:/feedback

x-job: &job >-
  --words=${TRAIN_FILE:+"/data/${TRAIN_FILE}"} ${TRAIN_LABELS:+--labels "${TRAIN_LABELS}"} ${TRAIN_OPTIONS:-}

services:
  train:
    <<: *jmllc
    build:
      context: .
      args:
        BASE_IMAGE:
        # Only TRAIN_OPTIONS can ask for Dask. Compose cannot see whether they do, but it can see that there are none.
        EXTRAS: ${EXTRAS:-${TRAIN_OPTIONS:+dask,}embeddings,postgres}
    pull_policy: build # at every `up`, from the cache, so that a change of EXTRAS or of the code takes effect
    command: [train, --or-sample, --skip-unchanged, --may-decline, *job]
    environment: [*password, *shared] # once the store has learned from corrections, it remembers where they are
    volumes: [*data, "store:/store", "cache:/cache", *corrections]
    healthcheck: {disable: true}
    init: true # or it would train on after SIGTERM
    depends_on:
      worker: {condition: service_started, required: false}
      postgres: {condition: service_healthy, required: false}

  api:
    <<: *jmllc
    # Naming a file to train on asks for the model that `train` makes of it. The last --store counts.
    command: serve --store /model_store --fallback-store /store ${TRAIN_FILE:+--store /store}
    # A name with no value is passed on only when it is set. An empty JMLLC_API_KEYS would refuse to start.
    environment:
      - JMLLC_FEEDBACK=${JMLLC_FEEDBACK_KEYS:+${FEEDBACK_DATABASE:-/feedback/feedback.db}}
      - JMLLC_${JMLLC_FEEDBACK_KEYS_FILE:+FEEDBACK=${FEEDBACK_DATABASE:-/feedback/feedback.db}} # keys in a file do so too
      - JMLLC_API_KEYS_FILE${JMLLC_API_KEYS_FILE+=/run/keys/api} # the host's files are mounted there
      - JMLLC_FEEDBACK_KEYS_FILE${JMLLC_FEEDBACK_KEYS_FILE+=/run/keys/feedback}
      - *password
      - *shared
      - JMLLC_ACCESS_LOG
      - JMLLC_API_KEYS
      - JMLLC_CORS_ORIGINS
      - JMLLC_DRAIN_SECONDS
      - JMLLC_FEEDBACK_KEYS
      - JMLLC_FORWARDED_ALLOW_IPS
      - JMLLC_KEEP_ALIVE
      - JMLLC_LEASE_SECONDS
      - JMLLC_LOG_FORMAT
      - JMLLC_MAX_BODY_BYTES
      - JMLLC_MAX_PENDING
      - JMLLC_MAX_ROWS
      - JMLLC_MODEL
      - JMLLC_MODEL_MEMORY
      - JMLLC_MODEL_NAME
      - JMLLC_OPEN_METRICS
      - JMLLC_OTHER_FEEDBACK
      - JMLLC_QUEUE_LIMIT
      - JMLLC_RELOAD_INTERVAL
      - JMLLC_ROOT_PATH
      - JMLLC_STALL_SECONDS
      - JMLLC_STORES
      - JMLLC_WORKERS
    ports: ["${API_ADDRESS:-127.0.0.1}:${API_PORT:-8000}:8000"]
    volumes:
      - ${MODEL_STORE:-./model_store}:/model_store:ro
      - store:/store:ro
      - *corrections
      - {type: bind, source: "${JMLLC_API_KEYS_FILE:-/dev/null}", target: /run/keys/api, read_only: true}
      - {type: bind, source: "${JMLLC_FEEDBACK_KEYS_FILE:-/dev/null}", target: /run/keys/feedback, read_only: true}
    read_only: true
    tmpfs: ["/tmp:mode=1777"] # where several workers add up their metrics
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      train: {condition: service_completed_successfully}
      postgres: {condition: service_started, required: false}

  # Learns from the corrections as they come, or at most once in RETRAIN_EVERY. If that is set but empty, once only.
  retrain:
    <<: *jmllc
    profiles: [retrain]
    command:
      - learn
      - --or-sample
      - --words=${RETRAIN_EVERY+--once} ${RETRAIN_EVERY:+--no-once --every "${RETRAIN_EVERY}"}
      - *job
    environment: ["JMLLC_FEEDBACK=${FEEDBACK_DATABASE:-/feedback/feedback.db}", *password, *shared]
    volumes: [*data, "store:/store", "cache:/cache", *corrections]
    healthcheck: {disable: true}
    init: true
    extends: {file: deploy/restart.yml, service: "pace${RETRAIN_EVERY+-set}${RETRAIN_EVERY:+-and-filled}"}
    depends_on:
      train: {condition: service_completed_successfully}
      postgres: {condition: service_healthy, required: false}

  postgres:
    profiles: [postgres]
    image: postgres:17.6
    environment:
      POSTGRES_USER: jmllc
      POSTGRES_PASSWORD: ${FEEDBACK_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, jmllc]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  scheduler:
    <<: *jmllc
    profiles: [dask]
    entrypoint: [dask]
    command: scheduler --host 0.0.0.0 --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    healthcheck: {disable: true}

  worker:
    <<: *jmllc
    profiles: [dask]
    entrypoint: [dask]
    command: worker tcp://scheduler:8786 --nthreads 1 --no-dashboard
    healthcheck: {disable: true}
    volumes: [*data]
    deploy:
      replicas: ${DASK_WORKERS:-2}
    depends_on: [scheduler]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/jmllc.json
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped
    depends_on: [prometheus]

volumes:
  store:
  cache: # encoders, and the embeddings of the texts seen so far: the image sets HF_HOME and JMLLC_CACHE to it
  feedback:
  postgres:
  prometheus:
