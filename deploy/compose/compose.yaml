# Shamba as separate services. Run ./prepare.sh first; docs/operations.md has the rest.
name: shamba

x-confined: &confined
  user: ${SHAMBA_USER:?run ./prepare.sh first}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  # A Shamba service exits when it fails or stalls, and counts on being started again.
  restart: unless-stopped
  stop_grace_period: 1m
  networks: [inside]
  logging: {driver: local}

x-shamba: &shamba
  <<: [*confined, *server]
  image: shamba
  pull_policy: never
  init: true
  environment:
    SHAMBA_HOME: /etc/shamba
    SHAMBA_CONTROL_URL: postgresql://shamba:${POSTGRES_PASSWORD:?run ./prepare.sh first}@postgres/shamba
    SHAMBA_METRICS_TOKEN: ${SHAMBA_METRICS_TOKEN:?run ./prepare.sh first}
    AWS_ACCESS_KEY_ID: &s3-access-key ${S3_ACCESS_KEY:?run ./prepare.sh first}
    AWS_SECRET_ACCESS_KEY: &s3-secret-key ${S3_SECRET_KEY:?run ./prepare.sh first}
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - &settings ./home/shamba.toml:/etc/shamba/shamba.toml:ro
  depends_on: &stores
    bucket: {condition: service_completed_successfully}
    postgres: {condition: service_healthy}

x-service: &service
  <<: *shamba
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as web; web.urlopen("http://127.0.0.1:8000/readyz")
    start_period: 2m

services:
  bridge:
    <<: *service
    command: [bridge, --http-port, "8000"]
    networks: [inside, outside]
    ports: ["127.0.0.1:8001:8000"]
    volumes:
      - *settings
      - ./home/ca.pem:/etc/shamba/ca.pem:ro
      - ./home/mosquitto:/etc/shamba/mosquitto:ro
    depends_on:
      <<: *stores
      kafka: {condition: service_healthy}
      mosquitto: {condition: service_started}

  worker:
    <<: *service
    command: [worker, --http-port, "8000"]
    deploy: {replicas: 2}
    depends_on:
      <<: *stores
      kafka: {condition: service_healthy}

  scorer:
    <<: *service
    command: [scorer, --http-port, "8000"]

  api: &api
    <<: *service
    command: [api, --http-port, "8000"]
    networks: [inside, outside]
    ports: ["127.0.0.1:8000:8000"]

  api-2:
    <<: *api
    ports: ["127.0.0.1:8010:8000"]

  # Any command, with ./files as its folder: docker compose run --rm shamba fleet
  shamba:
    <<: *shamba
    profiles: [tools]
    restart: "no"
    working_dir: /files
    volumes: [*settings, ./files:/files]

  # Run it again when enrolments change, then send Mosquitto a SIGHUP.
  mosquitto-files:
    <<: *shamba
    restart: "no"
    command: [mosquitto, --out, /etc/shamba/mosquitto]
    volumes: [*settings, ./home/mosquitto:/etc/shamba/mosquitto]

  # The first Shamba container to start, and so the one that builds the image.
  bucket:
    <<: *shamba
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    restart: "no"
    entrypoint: [python, -c]
    command:
      - >-
        from pyarrow.fs import S3FileSystem as S3;
        S3(endpoint_override="http://storage:8333", region="us-east-1", allow_bucket_creation=True
        ).create_dir("shamba")
    depends_on:
      storage: {condition: service_healthy}

  mosquitto:
    <<: [*confined, *server]
    image: eclipse-mosquitto:2.0.22
    command: [mosquitto, -c, /etc/shamba/mosquitto/mosquitto.conf]
    networks: [inside, outside]
    ports: ["8883:8883"]
    ulimits: {nofile: 524288} # One for each gateway.
    volumes:
      - ./home/broker:/etc/shamba/broker:ro
      - ./home/mosquitto:/etc/shamba/mosquitto
    depends_on:
      mosquitto-files: {condition: service_completed_successfully}

  kafka:
    <<: *server
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, nc, -z, localhost, "9092"]
      interval: 5s
      start_period: 2m

  storage:
    <<: *server
    image: chrislusf/seaweedfs:4.18
    # Only the S3 door asks for a key, so all the others stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: *s3-access-key
      AWS_SECRET_ACCESS_KEY: *s3-secret-key
    volumes: [storage:/data]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  postgres:
    <<: *server
    image: postgres:17
    environment:
      POSTGRES_USER: shamba
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./prepare.sh first}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, shamba]
      interval: 5s
      start_period: 2m

  prometheus:
    <<: [*confined, *server]
    image: prom/prometheus:v3.5.0
    networks: [inside, outside]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./home/metrics.token:/etc/prometheus/metrics.token:ro
      - ./home/prometheus:/prometheus

networks:
  inside: {internal: true}
  outside: {}

volumes:
  kafka: {}
  postgres: {}
  storage: {}
