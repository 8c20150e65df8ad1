# Build from the top of the repository: docker build -f docker/Dockerfile .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/cepdb && /opt/cepdb/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/cepdb /opt/cepdb
RUN useradd --create-home --uid 10001 cepdb
USER 10001
ENV PATH=/opt/cepdb/bin:$PATH PYTHONUNBUFFERED=1
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["cepdb", "status"]
ENTRYPOINT ["cepdb"]
CMD ["worker"]
