# From the repository's root: docker build -f infra/Dockerfile -t skerry .
FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    SKERRY_WORKSPACE=/data/workspace \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false

COPY pyproject.toml README.md infra/constraints.txt /src/
COPY skerry /src/skerry
# torch's CPU build, which is several GB smaller. For a GPU: --build-arg TORCH_INDEX=
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN if [ -n "$TORCH_INDEX" ]; then \
        pip install --no-deps --constraint /src/constraints.txt --index-url "$TORCH_INDEX" torch; \
    fi \
    && pip install --constraint /src/constraints.txt "/src[dask,postgres]" \
    && useradd --create-home --uid 1000 skerry \
    && install --directory --owner skerry --group skerry /data

USER 1000
WORKDIR /data
VOLUME /data
ENTRYPOINT ["skerry"]
CMD ["serve"]
