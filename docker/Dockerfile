# Build from the top of the repository: docker build -f docker/Dockerfile .
FROM python:3.12-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/cepdb && /opt/cepdb/bin/pip install --no-cache-dir '/source[apprise]'

FROM python:3.12-slim-bookworm
# Graphviz, which draws the nets, needs these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libexpat1 libglib2.0-0 libx11-6 libxext6 libxrender1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/cepdb /opt/cepdb
RUN useradd --create-home --uid 10001 cepdb
USER 10001
ENV PATH=/opt/cepdb/bin:$PATH PYTHONUNBUFFERED=1
RUN python -c "import pygraphviz"
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["cepdb", "status"]
ENTRYPOINT ["cepdb"]
CMD ["worker"]
