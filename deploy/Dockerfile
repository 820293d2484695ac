# From the repository's root: docker build -f deploy/Dockerfile -t agent-reach:0.1.0 .
FROM python:3.14-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/reach \
    && /opt/reach/bin/pip install --no-cache-dir "/src[postgres,mysql,redis,tokenizers,otel]"

FROM python:3.14-slim-bookworm
# Git and SSH are for a config that comes from a Git URL, and tini reaps what they leave behind.
# Debian withdraws a package's old versions, so they are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data reach \
    && install -d -o reach -g reach -m 700 /data \
    && install -d /config
COPY --from=build /opt/reach /opt/reach
ENV PATH=/opt/reach/bin:$PATH \
    REACH_CONFIG=/config \
    REACH_DATA_DIR=/data \
    REACH_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["tini", "--", "reach"]
CMD ["serve"]
