# shellcheck shell=bash
# The rules for what a file may include.

engine="graph ops gradients control cache executor frontend"
declare -A may_use=(
  [support]=""
  [graph]=""
  [ops]="graph"
  [gradients]="graph ops"
  [control]="graph ops gradients"
  [cache]="graph"
  [executor]="graph ops gradients control cache"
  [frontend]="$engine"
  [fit]="$engine"
  [nn]="$engine"
  [bindings]="$engine fit nn"
  [cli]="$engine fit nn"
  [samples]="$engine fit nn bindings"
)

# include_fault FILE INCLUDED prints why FILE may not include it. INCLUDED has its <> or "".
include_fault() {
  local file=$1 included=$2
  local layer=${file%%/*} path=${included:1:-1} used
  if [[ $layer == support && $path == stitch/graph/error.h ]]; then
    return
  elif [[ $path == stitch/* ]]; then
    used=${path#stitch/}
    used=${used%%[/.]*}
    [[ $used != stitch && $used != mpi ]] || used=frontend
    [[ $used != c ]] || used=bindings
  elif [[ $file == */stitch/mpi.h && $path == mpi.h ]]; then
    return # The host compiles this adapter with its own MPI.
  elif [[ $file == */include/* && $path == *[/.]* && ! $path =~ ^std[a-z]+\.h$ ]]; then
    echo "a public header includes only public and standard headers"
    return
  elif [[ $path == *../* ]]; then
    echo "a private header is included by its path from the root"
    return
  elif [[ $path == support/* && $layer != samples ]]; then
    return
  elif [[ $path == */* && -f $path ]]; then
    used=${path%%/*}
    if [[ $used != "$layer" && " $engine " != *" $layer "* ]]; then
      echo "$layer/ uses only the public headers of other layers"
      return
    fi
  else
    return
  fi
  if [[ $used != "$layer" && " ${may_use[$layer]} " != *" $used "* ]]; then
    echo "$layer/ may not use $used/"
  fi
}

# check_layers FILE... takes paths from the root, which is the current folder.
check_layers() {
  local file line included faults
  faults=$(
    { grep -HnoP '^\s*#\s*include\s*\K[<"][^>"]+[>"]' -- "$@" || true; } |
      while IFS=: read -r file line included; do
        [[ -v may_use[${file%%/*}] ]] || continue
        printf '%s' "$file:$line: error: $included: "
        include_fault "$file" "$included"
        echo
      done | grep -v -e ': $' -e '^$' || true
  )
  [[ -z $faults ]] || {
    echo "$faults"
    return 1
  }
}
