# One host: the collector, Mosquitto with mutual TLS, and an S3 server. See docs/deploying.md.
name: odolake

x-odolake: &odolake
  image: odolake
  build:
    context: ..
    dockerfile: deploy/Containerfile
  environment: &settings
    ODOLAKE_LAKE: s3://odolake-lake
    ODOLAKE_VAULT: s3://odolake-vault
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: odolake
    AWS_SECRET_ACCESS_KEY: &secret ${S3_SECRET:?set S3_SECRET in deploy/.env}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  s3:
    image: ${S3_IMAGE:-minio/minio:RELEASE.2025-04-22T22-12-26Z}
    # A folder at the top of its disk is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/odolake-lake /data/odolake-vault && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: odolake
      MINIO_ROOT_PASSWORD: *secret
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
    volumes: ["s3:/data"]
    restart: unless-stopped

  # Runs once at each `up`. It keeps the authority that is in the vault.
  broker-init:
    <<: *odolake
    command:
      - broker
      - init
      - ${BROKER_HOST:?set BROKER_HOST in deploy/.env to the name that vehicles will use}
      - --bind=0.0.0.0
      - --collector-host=mosquitto
      - --out=/var/lib/odolake/broker
      - --installed-at=/mosquitto/config
    healthcheck: {disable: true}
    volumes: ["broker:/var/lib/odolake/broker"]
    depends_on:
      s3: {condition: service_healthy}

  mosquitto:
    image: eclipse-mosquitto:2.0
    user: "10001:10001"  # who owns its key
    ports: ["${BROKER_BIND:-127.0.0.1}:8883:8883"]
    volumes:
      - {type: volume, source: broker, target: /mosquitto/config, read_only: true, volume: {nocopy: true}}
    ulimits: {nofile: 100000}
    depends_on:
      broker-init: {condition: service_completed_successfully}
    restart: unless-stopped

  collector:
    <<: *odolake
    environment:
      <<: *settings
      ODOLAKE_MONITOR: 0.0.0.0:9464
    ports: ["127.0.0.1:9464:9464"]
    init: true
    stop_grace_period: 60s
    depends_on:
      mosquitto: {condition: service_started}
    restart: unless-stopped

volumes:
  s3:
  broker:
