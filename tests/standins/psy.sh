#!/bin/sh
# Stands in for the Node program `psy`: it greets, then acknowledges and keeps each line. It builds no audit chain.
[ "$1" = ingest ] || exit 0
mkdir -p "$(dirname "$PSY_AUDIT_DB_PATH")"
echo '{"ok":true,"version":"1.0.0","schema_version":"1.0.0"}'
while IFS= read -r line; do
  printf '%s\n' "$line" >>"$PSY_AUDIT_DB_PATH.jsonl"
  echo '{"ok":true}'
done
