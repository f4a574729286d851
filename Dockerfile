ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${BASE_IMAGE}
# bubblewrap is left out: a container's default rules block it, so commands run under Landlock.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl file git jq patch procps ripgrep tini unzip \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home toolbooth \
    && install -d -o toolbooth -g toolbooth /workspace \
    && install -d -o toolbooth -g toolbooth -m 0700 /data
COPY --from=build /source/target/release/toolbooth /usr/local/bin/

USER 1000:1000
WORKDIR /workspace
ENV TOOLBOOTH_LISTEN=0.0.0.0:7420 TOOLBOOTH_WORKSPACE=/workspace TOOLBOOTH_DATA_DIR=/data XDG_CONFIG_HOME=/etc
VOLUME ["/workspace", "/data"]
EXPOSE 7420
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD curl --fail --silent --insecure --noproxy '*' "$(jq -r .url "$TOOLBOOTH_DATA_DIR/daemon.json")/healthz"
# tini reaps whatever is orphaned, and passes SIGTERM on.
ENTRYPOINT ["tini", "--", "toolbooth"]
CMD ["serve"]
