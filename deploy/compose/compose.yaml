# One of each part on one machine, with TLS on every link. See docs/kubernetes.md.
name: runnel

x-settings: &settings
  RUNNEL_HOST: 0.0.0.0
  RUNNEL_METRICS_PORT: "9464"
  RUNNEL_TLS_CERT_FILE: /etc/runnel/tls/tls.crt
  RUNNEL_TLS_KEY_FILE: /etc/runnel/tls/tls.key
  RUNNEL_TLS_CA_FILE: /etc/runnel/ca.crt
  RUNNEL_LOG_ADDRESS: log:7421
  RUNNEL_SCHEDULER_ADDRESS: scheduler:7422
  RUNNEL_PROJECTIONS_ADDRESS: projections:7424
  RUNNEL_INTERNAL_KEY: ${RUNNEL_INTERNAL_KEY:?run `runnel secrets`, and pass its keys.env as --env-file}

x-nats: &nats
  NATS_URL: tls://nats:4222
  NATS_MONITOR_URL: https://nats:8222
  NATS_TOKEN: ${NATS_TOKEN:?}

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *confined
  image: runnel:dev
  pull_policy: never
  tmpfs: [/tmp]
  stop_grace_period: 30s
  depends_on:
    nats: { condition: service_healthy }
  healthcheck:
    test:
      - CMD
      - node
      - --eval
      - >-
        https.get("https://127.0.0.1:9464/readyz", { ca: fs.readFileSync("/etc/runnel/ca.crt") },
        (reply) => process.exit(reply.statusCode === 200 ? 0 : 1))
    interval: 10s
    start_period: 60s

x-ca: &ca ${SECRETS_DIR:?}/ca.crt:/etc/runnel/ca.crt:ro

services:
  gateway:
    <<: *service
    command: [serve, gateway]
    environment:
      <<: [*settings, *nats]
      RUNNEL_KEY: ${RUNNEL_KEY:?}
      NATS_ISSUER_SEED: ${NATS_ISSUER_SEED:?}
    ports: ["127.0.0.1:7420:7420"]
    volumes: [*ca, "${SECRETS_DIR}/gateway:/etc/runnel/tls:ro"]
    stop_grace_period: 930s

  log:
    <<: *service
    command: [serve, log]
    environment:
      <<: [*settings, *nats]
    volumes: [*ca, "${SECRETS_DIR}/log:/etc/runnel/tls:ro"]

  scheduler:
    <<: *service
    command: [serve, scheduler]
    environment:
      <<: [*settings, *nats]
    volumes: [*ca, "${SECRETS_DIR}/scheduler:/etc/runnel/tls:ro"]

  executor:
    <<: *service
    command: [serve, executor]
    environment:
      <<: *settings
      RUNNEL_CONFIG: /app/config/runnel.yaml
    # For the variables that the config file names.
    env_file: [{ path: "${SECRETS_DIR}/executor.env", required: false }]
    volumes:
      - *ca
      - ${SECRETS_DIR}/executor:/etc/runnel/tls:ro
      - ../k8s/base/runnel.yaml:/app/config/runnel.yaml:ro
    stop_grace_period: 930s

  projections:
    <<: *service
    command: [serve, projections]
    environment:
      <<: [*settings, *nats]
      DATABASE_URL: postgres://runnel@postgres:5432/runnel
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [*ca, "${SECRETS_DIR}/projections:/etc/runnel/tls:ro"]

  nats:
    <<: *confined
    image: nats:2.15-alpine
    entrypoint: [nats-server, --config, /etc/runnel/nats.conf]
    environment:
      NATS_TOKEN: ${NATS_TOKEN:?}
      NATS_ISSUER: ${NATS_ISSUER:?}
    volumes:
      - ./nats.conf:/etc/runnel/nats.conf:ro
      - ../k8s/base/nats-accounts.conf:/etc/runnel/nats-accounts.conf:ro
      - ${SECRETS_DIR}/nats:/etc/runnel/tls:ro
      - nats:/var/lib/nats
    healthcheck:
      # It opens this port once it has read its streams.
      test: [CMD, nc, -z, 127.0.0.1, "4222"]
      interval: 5s
      start_period: 60s
    stop_grace_period: 60s

  postgres:
    <<: *confined
    image: postgres:17-alpine
    user: postgres
    # PostgreSQL takes only a key that is its own, and a mounted file keeps its owner.
    entrypoint: [sh, -c, 'install -m 600 /etc/runnel/tls/tls.key /tmp/tls.key && exec docker-entrypoint.sh "$$@"', sh]
    command:
      - postgres
      - --hba_file=/etc/runnel/pg_hba.conf
      - --ssl=on
      - --ssl_cert_file=/etc/runnel/tls/tls.crt
      - --ssl_key_file=/tmp/tls.key
    environment:
      POSTGRES_USER: runnel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    volumes:
      - ../k8s/components/postgres/pg_hba.conf:/etc/runnel/pg_hba.conf:ro
      - ${SECRETS_DIR}/postgres:/etc/runnel/tls:ro
      - postgres:/var/lib/postgresql/data

volumes:
  nats:
  postgres:
