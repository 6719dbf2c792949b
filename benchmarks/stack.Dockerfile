# The fastest conventional build: uv, a hashed lock, and one cache mount that all stacks share.
# MARK is replaced with the unique name of the benchmark run.
ARG BASE
FROM ${BASE}
ARG UV_DEFAULT_INDEX
COPY MARK.txt /
RUN --mount=type=cache,id=MARK,target=/MARK \
    uv pip install --cache-dir /MARK --link-mode copy --system --require-hashes --no-deps -r /MARK.txt
