#!/usr/bin/env bash
# Usage: bundle_test.sh BUILD_FOLDER
# Unpacks the GPU bundle in another folder, and runs it there with an empty environment.
set -euo pipefail

build=$1
folder=$(mktemp -d -t 'gpu bundle.XXXXXX')
trap 'rm -rf "$folder"' EXIT
"$(dirname "$0")/../../scripts/bundle/pack" "$build" "$folder/bundle.tar.gz"
cd "$folder"
tar xzf bundle.tar.gz

# run STATUS [NAME=VALUE...] COMMAND... expects that exit status.
run() {
  local status=0
  env -i PATH=/usr/bin:/bin "${@:2}" >output 2>&1 || status=$?
  ((status == $1)) || { cat output && echo "exit status $status: ${*:2}" && exit 1; }
}

expect() {
  grep -qE "$1" output || { cat output && echo "no line matches: $1" && exit 1; }
}

# Every library comes from the bundle.
for program in stitch-gpu/libexec/*; do
  run 0 stitch-gpu/bin/ld.so --library-path "$folder/stitch-gpu/lib" --list "$program"
  expect 'libc\.so\.6 => .*/stitch-gpu/lib/'
  if grep '=>' output | grep -v 'stitch-gpu/'; then exit 1; fi
done

# So does the module that reads UTF-16. This is no model, which shows only once it is decoded.
echo '{"decoded": ]' | iconv -t UTF-16 >model.json
run 2 LD_DEBUG=files stitch-gpu/bin/stitch inspect model.json
expect 'calling init: .*/stitch-gpu/.*/gconv/UTF-16\.so'
expect 'line 1, column 13'

for package in libc6 libstdc++6 libtbb12 libnlopt0 libopenblas-openmp-dev libgtest-dev; do
  cmp "/usr/share/doc/$package/copyright" "stitch-gpu/notices/$package.copyright"
done

# A stand-in for Python, whose JAX is slow at gradients and fast at Hessians.
cat >python <<'END'
#!/bin/sh
[ "$1" = -c ] && echo gpu && exit
echo '{"version": "0", "device": "mock", "value_ms": 1, "gradient_ms": 1e9, "hessian_ms": 1e-9}'
END
chmod +x python

emulated=(STITCH_CUDA_LIBRARIES="$build/lib/cuda-emulator" stitch-gpu/run --events 500)
# The whole suite, since any test may read a file that the bundle lacks.
run 0 "${emulated[@]}" --python ./python
expect '^Tests: [1-9][0-9]* passed'
expect '^tails +500 +gradient .* 3x: met$'
expect '^tails +500 +hessian .* 10x: MISSED$'

run 1 STITCH_EMULATOR_DEVICES=0 "${emulated[@]}" --tests '*FitsAWorkspace'
expect '^Tests: FAILED'
expect '^peak +500 +FAILED'

run 0 stitch-gpu/run --device cpu --events 500 --python ./absent
expect '^JAX not measured: .*absent'
expect '^peak +500 +fit +[0-9.]+ +- +- +$'

run 2 stitch-gpu/run --events many
