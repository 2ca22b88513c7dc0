#!/usr/bin/env bash
# Usage: packaging.sh {installed,subdirectory,deb,symbols} BUILD_FOLDER
# Uses stitch as others get it, in a temporary folder.

set -euo pipefail

build=$2
root=$(cd "$(dirname "$0")/../.." && pwd -P)
outside=$root/tests/outside
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
version=$(setting CMAKE_PROJECT_VERSION)
libdir=$(setting CMAKE_INSTALL_LIBDIR)
CC=$(setting CMAKE_C_COMPILER)
CXX=$(setting CMAKE_CXX_COMPILER)
CXXFLAGS=$(setting CMAKE_CXX_FLAGS)
FC=$(setting CMAKE_Fortran_COMPILER)
export CC CXX FC CXXFLAGS LDFLAGS=$CXXFLAGS STITCH_CODE_CACHE=off
loops=interpreted
[[ $(setting STITCH_WITH_LLVM) != ON ]] || loops=compiled

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect TEXT COMMAND... fails unless the command succeeds and prints the text.
expect() {
  local output
  output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
  [[ $output == *"$1"* ]] || fail "${*:2} did not print '$1', but: $output"
}

check_command() {
  expect "$version" "$1/bin/stitch" --version
  expect "=> $1/bin/../$libdir/libstitch.so.${version%.*} " ldd "$1/bin/stitch"
}

check_headers() {
  local header
  while read -r header; do
    cmp "$header" "$1/include/${header#"$root"/*/include/}"
  done < <(find "$root"/*/include "$root"/bindings/c/include -type f)
}

# Each package whose archive is linked in has its notice in the prefix.
check_notices() {
  local notices=$1/share/doc/stitch/notices package packages
  packages=$(ninja -C "$build" -t inputs stitch stitch_command | grep '^/usr/.*[.]a$' |
    xargs realpath | xargs dpkg-query --search | cut -d: -f1 | sort -u)
  for package in $packages; do
    cmp "/usr/share/doc/$package/copyright" "$notices/$package.copyright"
  done
  cmp /usr/share/common-licenses/Apache-2.0 "$notices/common-licenses/Apache-2.0"
}

# check_broken_module FOLDER PROGRAM
check_broken_module() {
  local module=$1/stitch-codegen-$version.so
  echo 'const char* stitch_compiler_module = "another";' | "$CC" -shared -fPIC -x c - -o "$module"
  expect "sum 90000, interpreted" "$2"
  expect "error: machine code was asked for, but the code generator $module is from another" "$2" insist
  rm "$module"
  expect "sum 90000, interpreted" "$2"
  expect "No machine code is made: the code generator cannot be opened ($module" "$2"
  expect "error: machine code was asked for" "$2" insist
}

# build_outside LANGUAGE VERSION
build_outside() {
  cmake -S "$outside" -B "$1" -G Ninja "-DLANGUAGE=$1" "-DWANTED_VERSION=$2" \
    "-DCMAKE_PREFIX_PATH=$scratch/moved" && cmake --build "$1"
}

check_installed() {
  local prefix=$scratch/moved lifetime="lifetime 2.000000, variance 1.000000" flags
  cmake --install "$build" --prefix first >/dev/null
  mv first "$prefix"
  check_command "$prefix"
  check_headers "$prefix"
  [[ ! -e $build/lib/libstitch_mpi.so ]] ||
    expect "=> $prefix/$libdir/libstitch.so" ldd "$prefix/$libdir/libstitch_mpi.so"
  ! grep -rIl -e "$root" -e "$scratch" "$prefix" || fail "these files hold absolute paths"

  build_outside CXX "${version%.*}"
  expect "sum 90000, $loops" CXX/outside
  build_outside C 0.0
  expect "$lifetime" C/outside
  ! build_outside C 99.0 &>/dev/null || fail "a request for a later release was accepted"
  if [[ -x $FC ]]; then
    build_outside Fortran ""
    expect "$lifetime" Fortran/outside
  fi

  export PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig
  expect "$version" pkg-config --modversion stitch
  read -ra flags <<<"$CXXFLAGS $(pkg-config --cflags --libs stitch)"
  "$CXX" -std=c++20 "$outside/outside.cc" "${flags[@]}" -o by-pkg-config
  expect "sum 90000, $loops" env "LD_LIBRARY_PATH=moved/$libdir" ./by-pkg-config
  "$CC" -std=c99 "$root/samples/from_c.c" "${flags[@]}" -o by-pkg-config
  expect "$lifetime" env "LD_LIBRARY_PATH=moved/$libdir" ./by-pkg-config

  [[ $loops != compiled ]] || check_broken_module "$prefix/$libdir" CXX/outside

  cmake --install "$build" --prefix runtime --component runtime >/dev/null
  [[ ! -e runtime/include ]] || fail "the runtime component holds headers"
  check_command "$scratch/runtime"
}

check_subdirectory() {
  local commands
  cmake -S "$outside" -B parent -G Ninja -DLANGUAGE=CXX "-DSTITCH_SOURCE=$root" \
    "-DSTITCH_WITH_LLVM=$(setting STITCH_WITH_LLVM)" -DCMAKE_BUILD_TYPE=
  commands=$(ninja -C parent -t commands bystander)
  ! grep -E -e ' -(Wall|O[0-9]|std=|fvisibility|ffp-contract|fuse-ld|fPI[CE])' <<<"$commands" ||
    fail "stitch's flags reached the parent"
  ! grep -E '^(CMAKE_BUILD_TYPE:STRING=.|CMAKE_INSTALL_LIBDIR|CPACK_|BUILD_TESTING)' parent/CMakeCache.txt ||
    fail "stitch changed the parent's cache"
  [[ ! -e parent/compile_commands.json ]] || fail "stitch asked for a compilation database"
  ! grep -rl 'file(INSTALL' parent --include=cmake_install.cmake || fail "stitch installs itself"

  commands=$(ninja -C parent -t commands outside)
  [[ $loops != compiled || $commands == *stitch-codegen-* ]] || fail "no code generator is built"
  bash -c "cd parent && $(grep -F -e "-c $outside/outside.cc" <<<"$commands")"
}

check_deb() {
  local needs
  cpack --config "$build/CPackConfig.cmake" -B . -D CPACK_DEBIAN_COMPRESSION_TYPE=zstd
  needs=$(dpkg-deb --field stitch_"$version"_*.deb Depends)
  [[ $needs == *libtbb12* && $needs == *libstdc++6* ]] || fail "the package depends on: $needs"
  dpkg-deb --extract stitch_"$version"_*.deb unpacked
  check_command "$scratch/unpacked/usr"
  check_headers unpacked/usr
  check_notices unpacked/usr
  expect "sum 90000, $loops" env "LD_PRELOAD=unpacked/usr/$libdir/libstitch.so" "$build/bin/outside"
}

check_symbols() {
  local library=$build/lib/libstitch.so exported imported
  exported=$(nm --dynamic --defined-only --just-symbols "$library" | c++filt --no-params)
  [[ $exported == *stitch::Session::run* ]] || fail "the symbols were not read"
  ! grep -vE '^((typeinfo|typeinfo name|vtable) for )?stitch(::|_)' <<<"$exported" ||
    fail "these symbols are not stitch's"
  imported=$(nm --dynamic --undefined-only --just-symbols "$library" | c++filt --no-params)
  ! grep -E -e 'llvm::|LLVM|openblas|^(omp|GOMP)_|^[ds](gemm|potrf)_' -e '^(setlocale|std::locale::global)' \
    <<<"$imported" || fail "these would use or change what is the host's"
  [[ $loops != compiled ]] ||
    [[ $(nm --dynamic --defined-only --just-symbols "$build"/lib/stitch-codegen-"$version".so) == \
      stitch_compiler_module ]] || fail "the code generator exports more than its entry"
}

"check_$1"
