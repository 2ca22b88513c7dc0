# shellcheck shell=bash disable=SC2154 # setup.sh sets root, build and jobs.
# Runs clang-tidy, and remembers each clean result under a hash of all that went into it.

state=$build/lint

# Writes $state/inputs.json: for each source, its command and every file that it reads.
scan_sources() {
  local generated
  build_targets --quiet build.ninja
  mapfile -t generated < <(ninja -C "$build" -t targets all | sed -n 's|^\([^/].*\.pb\.h\): .*|\1|p')
  ((${#generated[@]} == 0)) || build_targets --quiet "${generated[@]}"

  mkdir -p "$state/clean"
  # Clang cannot read GCC's precompiled header.
  jq 'unique_by(.file) | map(.command |= sub(" -include [^ ]*cmake_pch.hxx"; "")
                                       | .command |= sub(" -fpch-preprocess"; ""))' \
    "$build/compile_commands.json" >"$state/compile_commands.json"
  # A source that cannot be scanned gets no entry, and clang-tidy then says what is wrong with it.
  clang-scan-deps-19 -compilation-database "$state/compile_commands.json" -j "$jobs" \
    -format experimental-full 2>/dev/null >"$state/scan.json" || true
  jq --slurpfile database "$state/compile_commands.json" '
    ($database[0] | map({(.file): .command}) | add) as $commands
    | [."translation-units"[].commands[0] | select(. != null)
       | {source: ."input-file", command: $commands[."input-file"], reads: ."file-deps"}]
  ' "$state/scan.json" >"$state/inputs.json"
}

# list_units FILE... prints a line for each run of clang-tidy that the files need: the file to run on,
# then its command and inputs if they are known, with tabs between. Most sources are checked in their
# folder's batch, and a header as part of a unit that includes it. The largest come first.
list_units() {
  jq --raw-output '
    ($ARGS.positional | map({(.): true}) | add) as $named
    | (sort_by([($named[.source] | not), (.reads | length)]) | reverse
       | reduce .[] as $unit ({}; reduce ($unit.reads[] | select($named[.])) as $file
                                    (.; .[$file] = $unit))) as $unit_of
    | [$ARGS.positional[] | $unit_of[.] // {source: ., reads: []}]
    | unique_by(.source) | sort_by(-(.reads | length))[]
    | [.source, .command // empty] + .reads | join("\t")
  ' "$state/inputs.json" --args "${@/#/$root/}"
}

# tidy_unit SOURCE [COMMAND INPUT...] takes a line of list_units.
tidy_unit() {
  local stamp=$state/unscanned findings
  if (($# > 2)); then
    stamp=$state/clean/$({ echo "$tool_key $2" && cat -- "${@:3}"; } | b2sum -l 160 | cut -d' ' -f1)
    [[ ! -e $stamp ]] || return 0
  fi
  echo "clang-tidy ${1#"$root/"}"
  # GCC's warnings are the ones that count, and clang does not know all of their flags.
  if findings=$(clang-tidy-19 -p "$state" --quiet --extra-arg=-w "$1" 2>&1); then
    touch "$stamp"
  else
    echo "$findings"
    touch "$state/failed"
  fi
}

# check_tidy FILE... takes paths from the root.
check_tidy() {
  local unit units
  scan_sources || return
  tool_key=$(clang-tidy-19 --version | cat - "$root/.clang-tidy" "${BASH_SOURCE[0]}" | b2sum)
  units=$(list_units "$@") || return
  rm -f "$state/failed"
  while IFS=$'\t' read -ra unit; do
    while (($(jobs -pr | wc -l) >= jobs)); do wait -n || true; done
    tidy_unit "${unit[@]}" &
  done <<<"$units"
  wait
  [[ ! -e $state/failed ]]
}
