# shellcheck shell=bash
# What the scripts share: installing packages, configuring and building.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
build=$root/build
python_env=$build/python-env
jobs=${STITCH_JOBS:-$(nproc)}
# With relative paths in its keys, ccache serves other checkouts too, but for what uses the
# precompiled header.
export CCACHE_BASEDIR=${CCACHE_BASEDIR:-$root}

die() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# install_packages PURPOSE... installs those of packages.txt that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system: assuming that what scripts/packages.txt lists is installed." >&2
    return
  fi
  local purpose package missing=()
  local installed
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  while read -r purpose package; do
    [[ " $* " == *" $purpose "* ]] || continue
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done <"$root/scripts/packages.txt"
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  # An unreachable source of other packages must not stop the installation.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
}

# Configures build/ unless that has been done for this checkout. Ninja keeps it current from then on.
configure() {
  local cache=$build/CMakeCache.txt
  if [[ -f $build/build.ninja ]] && grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$cache"; then
    return
  fi
  (cd "$root" && cmake --fresh --preset default >&2)
}

# Configures build/ with the Python package, for an environment that has the pinned requirements.
configure_with_python() {
  local requirements=$root/scripts/requirements.txt
  # An environment does not survive a move, so its stamp holds its path too.
  local wanted
  wanted="$python_env $(cat "$requirements")"
  if [[ ! -x $python_env/bin/python || $(cat "$python_env/stamp" 2>/dev/null) != "$wanted" ]]; then
    echo "Installing Python packages in $python_env" >&2
    python3 -m venv --clear "$python_env"
    "$python_env/bin/pip" install --quiet --no-compile --disable-pip-version-check \
      --requirement "$requirements" >&2
    echo "$wanted" >"$python_env/stamp"
  fi
  configure
  if ! grep -qxF STITCH_WITH_PYTHON:BOOL=ON "$build/CMakeCache.txt"; then
    cmake "$build" -DSTITCH_WITH_PYTHON=ON -DPython_EXECUTABLE="$python_env/bin/python" >&2
  fi
}

# build_targets TARGET... leaves standard output to the programs that are run afterwards.
build_targets() {
  ninja -C "$build" -j "$jobs" "$@" >&2
}
