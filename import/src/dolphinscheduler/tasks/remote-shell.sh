#!/usr/bin/env bash
# Usage: remote-shell.sh SCRIPT
#
# Runs a script with bash on the host $SSH_URL, signed in with $SSH_KEY or $SSH_PASSWORD. The script
# gets the task's DS_ variables. It is killed when the connection closes, as it does on a cancel.
set -eu
umask 077

options=(-T -o StrictHostKeyChecking=yes -o ServerAliveInterval=15)
if [[ ${SSH_PASSWORD-} ]]; then
  printf '#!/bin/sh\nprintenv SSH_PASSWORD\n' > askpass
  chmod +x askpass
  export SSH_ASKPASS=$PWD/askpass SSH_ASKPASS_REQUIRE=force
  options+=(-o NumberOfPasswordPrompts=1)
else
  options+=(-o BatchMode=yes)
fi
if [[ ${SSH_KEY-} ]]; then
  printf '%s\n' "$SSH_KEY" > key
  options+=(-i key -o IdentitiesOnly=yes)
fi

# A host that cannot be reached is a plain failure, which `retries` may repeat.
ssh "${options[@]}" -- "$SSH_URL" true < /dev/null

program=$(for name in "${!DS_@}"; do printf '%s=%q\n' "$name" "${!name}"; done && cat "$1")
# The remote bash reads this one line. A watcher then waits for the end of its input.
# shellcheck disable=SC2016
printf -v line 'set -m; (eval %q) < /dev/null & job=$!; set +m; %s' "$program" \
  '{ read -r _; kill -- "-$job"; } <&0 > /dev/null 2>&1 & wait "$job"; code=$?; kill $! 2> /dev/null; exit "$code"'
mkfifo input
exec 3<> input
printf '%s\n' "$line" >&3 &

# If the connection or the worker is lost from here on, the script may be running still.
echo REMORA_IN_DOUBT=true >> "$REMORA_OUTPUT"
code=0
ssh "${options[@]}" -- "$SSH_URL" bash -s <&3 || code=$?
((code == 255)) || echo REMORA_IN_DOUBT= >> "$REMORA_OUTPUT"
exit "$code"
