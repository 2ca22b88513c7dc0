# Fills the folder ${notices} with the licence notices of the code that stitch's binaries hold:
# archives that are linked in, and headers that are compiled in. Each kind of package ships it.

set(notices ${PROJECT_BINARY_DIR}/package/notices)
set(packages libboost[0-9]*-dev libc6-dev libcli11-dev libfast-float-dev libfmt-dev
  libkissfft-dev libopenblas-openmp-dev libprotobuf-dev librandom123-dev libtbb-dev libtomlplusplus-dev
  libxxhash-dev nlohmann-json3-dev)
if(STITCH_WITH_LLVM)
  list(APPEND packages llvm-19-dev)
endif()

file(REMOVE_RECURSE ${notices})
execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/bundle/notices ${notices} ${packages}
  RESULT_VARIABLE failed OUTPUT_VARIABLE missing)
if(failed)
  message(WARNING "Before you pass on stitch's binaries, add the licence notices of:\n${missing}")
endif()
