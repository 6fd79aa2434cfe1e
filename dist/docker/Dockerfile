# Hermes's official image, with hermesctl as its supervisor. Build it from the repository's root:
#   docker build --file dist/docker/Dockerfile --tag hermes-with-hermesctl .
ARG HERMES_IMAGE=nousresearch/hermes-agent:latest

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# To use a program that is built already, pass --build-context program=FOLDER.
FROM scratch AS program
COPY --from=build /source/target/release/hermesctl /

FROM ${HERMES_IMAGE}
COPY --from=program --chmod=755 /hermesctl /usr/local/bin/hermesctl
COPY --chmod=755 dist/docker/start.sh /usr/local/bin/hermesctl-start
COPY --chmod=755 dist/docker/keep-slot-down.sh /etc/cont-init.d/90-hermesctl

# With the first, s6 passes `docker stop` on to the supervisor, which lets running turns end.
ENV S6_CMD_RECEIVE_SIGNALS=1 HERMESCTL_SERVICE_MANAGER=none HERMESCTL_LISTEN=127.0.0.1:9464

HEALTHCHECK --start-period=10m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:9464/livez"]
CMD ["hermesctl-start"]
