# The image postgis/postgis is made in the same way, but only for amd64.
FROM postgres:18-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-18-postgis-3 postgresql-18-postgis-3-scripts \
    && rm -rf /var/lib/apt/lists/*
