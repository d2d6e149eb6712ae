#!/usr/bin/env bash
# Usage: TASK | set-value.sh NAME[=OUTPUT]...
#
# Copies a task's output, and turns each ${setValue(NAME=VALUE)} or #{setValue(NAME=VALUE)} in it
# into an output. A script that appends NAME=VALUE to $REMORA_OUTPUT itself does not need this.
#
# With RULES=3.1 it reads as DolphinScheduler did up to that release: the mark starts its line, and
# the value has no `)`, ends at any `=` and is not empty. Without any mark, it gives `nothing-set`.
set -eu

mark='{setValue('
old_form='^[$#]\{setValue\(([^=)]*=[^=)]+)[^)]*\)\}'
end=END-$RANDOM$RANDOM$RANDOM
names=("$@")

give() {
  for name in "${names[@]}"; do
    if [[ $1 == "${name%%=*}="* ]]; then
      printf '%s<<%s\n%s\n%s\n' "${name#*=}" "$end" "${1#*=}" "$end" >> "$REMORA_OUTPUT"
    fi
  done
}

open='' has_marks=''
while IFS= read -r line || [[ $line ]]; do
  printf '%s\n' "$line"
  if [[ ${RULES-} == 3.1 ]]; then
    [[ $line != [\$#]"$mark"* ]] || has_marks=true
    [[ ! $line =~ $old_form ]] || give "${BASH_REMATCH[1]}"
    continue
  fi
  text=$open$line open=''
  while [[ $text == *[\$#]"$mark"* ]]; do
    text=${text#*[\$#]"$mark"}
    if [[ $text != *')}'* ]]; then
      # The value goes on in the next line. No output is larger than 256 KiB.
      ((${#text} > 262144)) || open=\#$mark$text$'\n'
      break
    fi
    give "${text%%')}'*}"
    text=${text#*')}'}
  done
done
[[ ${RULES-} != 3.1 || $has_marks ]] || echo nothing-set=true >> "$REMORA_OUTPUT"
