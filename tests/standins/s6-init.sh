#!/bin/sh
# Boots as Hermes's official image does, as the first process of its namespaces, and then runs the command.
# s6 and Hermes's own making of the slots are real. s6-overlay, which is in no package index, is not.
#   s6-init.sh [BOOT_SCRIPT] -- COMMAND...
set -e
mount -t tmpfs tmpfs /run
mkdir -p /run/s6/basedir /run/service
python -m hermes_cli.container_boot
# The slot's script names paths of the image.
printf '#!/bin/sh\nHERMES_S6_SUPERVISED_CHILD=1 exec hermes gateway run --replace\n' >/run/service/gateway-default/run
rm -r /run/service/gateway-default/log /run/service/gateway-default/finish
[ "$1" = -- ] || { "$1" && shift; }
shift
(
  until [ -p /run/service/.s6-svscan/control ]; do sleep 0.05; done
  "$@" || true
  s6-svscanctl -t /run/service
) &
exec s6-svscan /run/service
