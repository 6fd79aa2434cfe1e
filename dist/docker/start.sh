#!/bin/sh
# The container's command. `run` proves what was staged, or goes back. If the file is refused, as when
# a secret is missing, the agent still starts with the last proven generation.
if [ -f "$HERMES_HOME/hermesctl.toml" ]; then
  hermesctl apply --no-restart
fi
exec hermesctl run
