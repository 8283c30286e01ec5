ARG BASE_IMAGE=python:3.11.13-slim-bookworm
FROM ${BASE_IMAGE}

ENV PATH=/opt/jmllc/bin:$PATH \
    HF_HOME=/cache \
    JMLLC_CACHE=/cache/embeddings \
    JMLLC_HOST=0.0.0.0 \
    JMLLC_STORE=/store \
    PYTHONUNBUFFERED=1
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp jmllc \
    && install -d -o jmllc -g jmllc /store /cache /feedback \
    && python3 -m venv /opt/jmllc

# What changes least comes first, so that the builder's cache keeps it.
COPY pyproject.toml constraints.txt deploy/install_dependencies.py /source/
RUN python3 /source/install_dependencies.py
# Comma-separated: dask, embeddings, postgres.
ARG EXTRAS="postgres"
RUN python3 /source/install_dependencies.py "$EXTRAS"
COPY README.md LICENSE /source/
COPY service /source/service
RUN pip install --no-cache-dir --no-deps /source

USER 10001:10001
WORKDIR /tmp
EXPOSE 8000
# http.client, because urllib would send this through any HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('JMLLC_PORT', 8000))); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["jmllc"]
CMD ["serve"]
