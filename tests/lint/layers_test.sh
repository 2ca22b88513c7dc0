#!/usr/bin/env bash
# Checks that the rules for includes refuse what breaks the layering, and nothing else.

set -euo pipefail
# shellcheck source=scripts/lib/layers.sh
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/layers.sh"

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
cd "$tree"
mkdir -p graph/src executor/src fit/src
touch graph/src/node.h executor/src/request.h fit/src/term.h

# expect VERDICT FILE INCLUDED
expect() {
  local verdict=allowed
  mkdir -p "$(dirname "$2")"
  echo "#include $3" >"$2"
  check_layers "$2" >/dev/null || verdict=refused
  if [[ $verdict != "$1" ]]; then
    echo "$3 in $2 is $verdict"
    exit 1
  fi
}

expect allowed ops/src/a.cc '"graph/src/node.h"'
expect allowed fit/src/a.cc '<stitch/stitch.h>'
expect allowed fit/src/a.cc '"fit/src/term.h"'
expect allowed cli/src/a.cc '<stitch/nn.h>'
expect allowed graph/src/a.cc '"support/host/float_mode.h"'
expect allowed graph/include/stitch/graph/a.h '<vector>'

expect refused graph/src/a.cc '<stitch/ops/math.h>'
expect refused ops/src/a.cc '"executor/src/request.h"'
expect refused executor/src/a.cc '<stitch/frontend/function.h>'
expect refused executor/src/a.cc '<stitch/fit.h>'
expect refused fit/src/a.cc '"graph/src/node.h"'
expect refused fit/src/a.cc '<graph/src/node.h>'
expect refused fit/src/a.cc '"../../graph/src/node.h"'
expect refused nn/src/a.cc '<stitch/fit/loss.h>'
expect refused cli/src/a.cc '"fit/src/term.h"'
expect refused support/a.h '<stitch/graph/value.h>'
expect refused graph/include/stitch/graph/a.h '<fmt/format.h>'
expect refused graph/include/stitch/graph/a.h '"graph/src/node.h"'
