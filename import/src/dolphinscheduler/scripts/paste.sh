#!/usr/bin/env bash
# Usage: paste.sh VARIABLE... < TEMPLATE > PROGRAM
#
# Puts each variable's value in place of @VARIABLE@, as DolphinScheduler did. The value becomes
# code, so it must be a plain word, or else equal VARIABLE_DEFAULT, which the workflow file sets.
set -eu
export LC_ALL=C

plain=$'^[A-Za-z0-9_.,:/%+\200-\377-]*$'
program=$(cat)
for name; do
  value=${!name} default=${name}_DEFAULT
  if [[ ! $value =~ $plain && $value != "${!default-}" ]]; then
    reason="$name is pasted into the program, so it can have only letters, digits and _.,:/%+-"
    echo "$reason" >&2
    echo "REMORA_ERROR=$reason" >> "$REMORA_OUTPUT"
    exit 2
  fi
  program=${program//"@$name@"/"$value"}
done
printf '%s\n' "$program"
