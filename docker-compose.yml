# Up:   docker compose up --build --detach --wait
# Demo: docker compose exec scheduler docker/role.sh demo
name: trafficlib

x-role: &role
  image: trafficlib:local
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes: ["data:/data", "secrets:/secrets:ro"]
  depends_on:
    secrets: { condition: service_completed_successfully }

x-health: &health
  interval: 15s
  timeout: 15s
  start_period: 2m

x-worker: &worker
  <<: *role
  command: worker
  environment:
    SPARK_WORKER_CORES: ${WORKER_CORES:-2}
    SPARK_WORKER_MEMORY: ${WORKER_MEMORY:-3g}
  depends_on:
    master: { condition: service_healthy }
  healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, worker] }

x-h2o: &h2o
  <<: *role
  command: h2o
  volumes: ["secrets:/secrets:ro"]
  environment:
    H2O_MEMORY: ${H2O_MEMORY:-3g}
  healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, h2o] }

services:
  secrets:
    image: trafficlib:local
    build: { context: ., dockerfile: docker/Dockerfile }
    command: secrets
    volumes: ["data:/data", "secrets:/secrets"]

  master:
    <<: *role
    command: master
    ports: ["127.0.0.1:8080:8080"]
    healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, master] }

  worker-1: *worker
  worker-2: *worker
  h2o-1: *h2o
  h2o-2: *h2o

  mlflow:
    <<: *role
    command: mlflow
    volumes: ["mlflow:/data/mlflow"]
    ports: ["127.0.0.1:5000:5000"]
    healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, mlflow] }

  report:
    <<: *role
    command: report
    volumes: ["data:/data:ro"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, report] }

  scheduler:
    <<: *role
    command: scheduler
    depends_on:
      worker-1: { condition: service_healthy }
      worker-2: { condition: service_healthy }
      h2o-1: { condition: service_healthy }
      h2o-2: { condition: service_healthy }
      mlflow: { condition: service_healthy }
    healthcheck: { <<: *health, test: [CMD, docker/role.sh, healthy, scheduler] }

volumes:
  data:
  secrets:
  mlflow:
