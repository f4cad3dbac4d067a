# From the repository's root: docker build -f deploy/Dockerfile -t workflow-engine .
FROM python:3.15-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home wfe \
    && install -d -m 700 -o wfe /var/lib/wfe/archive

RUN --mount=target=/source pip install --no-cache-dir '/source[otel]'

WORKDIR /opt/wfe
COPY workers workers

# Containers rarely allow the namespaces that bubblewrap needs. Landlock needs no privilege.
ENV WFE_SANDBOX=landlock

USER 10001
# tini reaps the orphans that agents' commands leave.
ENTRYPOINT ["tini", "--"]
CMD ["wfe", "worker"]
