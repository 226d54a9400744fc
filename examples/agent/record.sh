#!/usr/bin/env bash
# Makes the recordings again, in FOLDER or else in place, from real runs of examples/regions.
# The runs are the agent's own, so read the difference before you commit it.
#
# usage: [STACKWIRE=PROGRAM] record.sh [FOLDER]
set -euo pipefail
here=$(realpath "$(dirname "$0")")
out=${1:-$here/recordings}
stackwire=${STACKWIRE:-stackwire}
work=$(mktemp -d)
"$stackwire" -C "$work" serve --json --listen 127.0.0.1:0 >"$work/ready" &
server=$!
trap 'kill $server; wait; rm -rf "$work"' EXIT
until [[ -s $work/ready ]]; do kill -0 $server && sleep 0.1 || exit 1; done
STACKWIRE_SERVER=$(jq -r .url "$work/ready")
STACKWIRE_TOKEN=$(<"$work/.stackwire/operator.token")
export STACKWIRE_SERVER STACKWIRE_TOKEN

record() {
  # The agent exits with 1 after a rejection.
  "$stackwire" -C "$work/regions" pack | python "$here/agent.py" "${STACKWIRE_SERVER#http://}" regions >"$work/log" || true
  "$stackwire" record --stable -o "$out/$1.jsonl" "$(awk '$2 == "started" { print $3 }' "$work/log")"
}

cp -r "$here/../regions" "$work"
record two-rounds
sed -i '/^resource/a triggers_replace = "new"' "$work/regions/site/main.tf"
record replacement
