# One image for the code server, the daemon and the web server. From the project's root:
#   docker build -f deploy/Dockerfile -t crawl-pipeline:0.3.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY crawl_pipeline crawl_pipeline
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt \
        '.[corpus,otlp,postgres,sentry,statsd]'

FROM python:3.11-slim
ENV PATH=/opt/venv/bin:$PATH \
    DAGSTER_HOME=/opt/dagster/dagster_home \
    PUBLISHERS_PATH=/config/publishers.json \
    PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home crawl \
    && install --directory --owner crawl "$DAGSTER_HOME"
COPY --from=build /opt/venv /opt/venv
COPY deploy/dagster.yaml deploy/workspace.yaml $DAGSTER_HOME/
USER 10001
WORKDIR $DAGSTER_HOME
# The image holds no list, so a deployment that forgets to mount one fails, and sends no samples.
CMD ["dagster", "api", "grpc", "--module-name", "crawl_pipeline.definitions", "--host", "0.0.0.0", "--port", "4000"]
