# docker compose --file dist/docker/compose.yaml up --build --detach
services:
  hermes:
    build:
      context: ../..
      dockerfile: dist/docker/Dockerfile
    restart: unless-stopped
    # The gateway gives running turns up to three minutes.
    stop_grace_period: 200s
    environment:
      # The image gives its user these ids, so that the home's files are yours. `id` shows them.
      HERMES_UID: ${HERMES_UID:-1000}
      HERMES_GID: ${HERMES_GID:-1000}
    volumes:
      # Hermes's home, with hermesctl.toml in it.
      - ${HERMES_DATA:-~/.hermes}:/opt/data
