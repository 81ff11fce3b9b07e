# docker compose up, then open http://localhost:8000. See docs/compose.md.
# docker compose --profile group down stops everything, the optional group of daemons included.

x-billhook: &billhook
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    kafka: {condition: service_healthy}

x-daemon: &daemon
  <<: *billhook
  environment:
    BILLHOOK_HOST: 0.0.0.0
    # Only this stack and, through 127.0.0.1, this machine reach the daemons. Before publishing a
    # port any wider, put tokens in place of this line: see docs/access.md.
    BILLHOOK_NO_AUTH: "true"
    BILLHOOK_KAFKA: kafka:19092
    BILLHOOK_TOPIC: mail
    # At most this share of the mail labelled ham is given another label; 0 sets no limit.
    BILLHOOK_MAX_FALSE_POSITIVES: ${BILLHOOK_MAX_FALSE_POSITIVES:-0}
    # BILLHOOK_SPECIALISTS=3 docker compose up turns GDL on.
    BILLHOOK_SPECIALISTS: ${BILLHOOK_SPECIALISTS:-0}
  stop_grace_period: 1m
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 5s
    timeout: 5s
    start_period: 2m

x-group-member: &group-member
  <<: *daemon
  profiles: [group]
  command: [run, --state, kafka, --group, billhook-group]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    # Setting any of these discards the image's own configuration, so this is the whole of it.
    environment:
      CLUSTER_ID: YmlsbGhvb2stY29tcG9zZQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "3"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "3"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      # Kafka's own tools would start a JVM for every check. Clients retry until it serves them.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"]
      interval: 3s
      timeout: 3s
      start_period: 2m

  billhook:
    <<: *daemon
    command: [run, --state, /var/lib/billhook/state]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["billhook:/var/lib/billhook"]

  feeder:
    <<: *billhook
    command: [demo-feed, --kafka, "kafka:19092", --topic, mail]

  billhook-1:
    <<: *group-member
    ports: ["127.0.0.1:8001:8000"]
  billhook-2:
    <<: *group-member
    ports: ["127.0.0.1:8002:8000"]
  billhook-3:
    <<: *group-member
    ports: ["127.0.0.1:8003:8000"]

  prometheus:
    image: prom/prometheus:v3.14.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro,z", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      timeout: 3s
      start_period: 1m

  grafana:
    image: grafana/grafana:13.2.4
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}
    # Anyone on this machine may look, and there is no account with a default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      # Otherwise Grafana updates its Prometheus plugin from the internet at each start.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/billhook.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./deploy/grafana/providers:/etc/grafana/provisioning/dashboards:ro,z
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      timeout: 3s
      start_period: 2m

volumes:
  kafka:
  billhook:
  prometheus:
  grafana:
