FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        curl libexpat1 mcron openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 trafficlib \
    && install -d -o trafficlib /data /data/mlflow /secrets

WORKDIR /opt/trafficlib
# The MLflow server needs other versions of some packages, so it has an environment of its own.
COPY docker/mlflow.txt docker/
RUN python -m venv /opt/mlflow && /opt/mlflow/bin/pip install --no-cache-dir -r docker/mlflow.txt

COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt .

USER trafficlib
ENV NUMBA_CACHE_DIR=/tmp/numba
ENTRYPOINT ["/opt/trafficlib/docker/role.sh"]
