# shellcheck shell=bash
# The sources of a folder are compiled as one; see cmake/layers.cmake. The compiler reports most
# clashes between their private names. But it takes two functions of one name for overloads, and a
# call may then reach the other file's.

# check_batches FILE... looks at the folders of the files.
check_batches() {
  local folder failed=0
  while read -r folder; do
    compgen -G "$folder/*.cc" >/dev/null || continue
    awk '
      FNR == 1 { is_private = 0 }
      /^namespace \{$/ { is_private = 1 }
      /^\}  \/\/ namespace$/ { is_private = 0 }
      is_private && match($0, /^[a-zA-Z[][^=(]* [*&]?[a-z_0-9]+\(/) {
        name = substr($0, 1, RLENGTH - 1)
        sub(/.*[ *&]/, "", name)
        if (name in owner && owner[name] != FILENAME) {
          printf "%s:%d: error: %s is also defined in %s\n", FILENAME, FNR, name, owner[name]
          failed = 1
        }
        owner[name] = FILENAME
      }
      END { exit failed }
    ' "$folder"/*.cc || failed=1
  done < <(dirname -- "$@" | sort -u | grep -vE '^(samples|benchmarks|tests/(docs|outside))$')
  return "$failed"
}
