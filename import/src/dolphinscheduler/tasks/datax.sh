#!/usr/bin/env bash
# Usage: datax.sh JOB JVM_OPTIONS
#
# Runs a DataX job. Marks such as @SOURCE_PASSWORD@ in it get the values of those variables first,
# so that no password is in a workflow file or among a process's arguments.
set -eu

job=$(< "$1")
for name in {SOURCE,TARGET}_{URL,USER,PASSWORD}; do
  value=${!name-}
  value=${value//\\/\\\\}
  job=${job//"@$name@"/"${value//\"/\\\"}"}
done
(umask 077 && printf '%s\n' "$job" > "$1.filled")
exec "${PYTHON_LAUNCHER:-python3}" "${DATAX_LAUNCHER:-${DATAX_HOME:?}/bin/datax.py}" --jvm="$2" "$1.filled"
