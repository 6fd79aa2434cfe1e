#!/bin/sh
# Runs as the container boots, after Hermes has made s6's slots. Hermes would start a gateway in the
# default profile's slot if the last one was never stopped, and here that is the supervisor's job.
for slot in /run/service/gateway-default /run/hermes-service/gateway-default; do
  if [ -d "$slot" ] && [ ! -e "$slot/down" ]; then
    # `hermes gateway start` runs as the slot's owner.
    touch "$slot/down"
    chown --no-dereference --reference="$slot" "$slot/down"
  fi
done
