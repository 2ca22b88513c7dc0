find_package(TBB REQUIRED)

if(NOT STITCH_WITH_LLVM)
  stitch_add_layer(executor USES graph ops cache LINKS TBB::tbb EXCLUDE "/cpu/llvm/")
  return()
endif()

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
stitch_add_layer(executor USES graph ops cache LINKS TBB::tbb LLVM ${CMAKE_DL_LIBS})
target_include_directories(stitch_executor SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(src/cpu/code_cache.cc PROPERTIES COMPILE_DEFINITIONS STITCH_WITH_LLVM)

# Machine code cached on disk is keyed by the sources that made it.
file(GLOB emitter_sources src/cpu/llvm/* src/kernel/kernel.h src/kernel/accumulator.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${emitter_sources})
set(emitter_digest "")
foreach(source IN LISTS emitter_sources)
  file(SHA1 ${source} source_digest)
  string(SHA1 emitter_digest "${emitter_digest}${source_digest}")
endforeach()
set_source_files_properties(src/cpu/llvm/compiler.cc
  PROPERTIES COMPILE_DEFINITIONS STITCH_EMITTER_DIGEST="${emitter_digest}")
