# The build with AddressSanitizer and UndefinedBehaviorSanitizer, for the tests and the fuzzers.
# Its sources see the macro STITCH_SANITIZED.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "STITCH_SANITIZE needs Clang; use the preset 'sanitize'")
endif()

set(CMAKE_CXX_FLAGS_DEBUG "-O1 -gline-tables-only")
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
set(options ${sanitizers} -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitize_ignored.txt
  -fno-omit-frame-pointer)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${options}>")
add_compile_definitions(STITCH_SANITIZED _GLIBCXX_ASSERTIONS)

function(stitch_find_runtime result name extension)
  execute_process(OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND ${CMAKE_CXX_COMPILER}
    -print-file-name=libclang_rt.${name}-${CMAKE_SYSTEM_PROCESSOR}.${extension})
  set(${result} ${path} PARENT_SCOPE)
endfunction()

# The shared runtime leaves no symbol of a library undefined. Programs in C and Fortran, which GCC
# links, must load it first too.
stitch_find_runtime(runtime asan so)
cmake_path(GET runtime PARENT_PATH runtime_folder)
add_link_options(LINKER:-rpath,${runtime_folder}
  "$<$<LINK_LANGUAGE:CXX>:${sanitizers};-shared-libsan>"
  "$<$<LINK_LANGUAGE:C,Fortran>:LINKER:--no-as-needed;${runtime}>")

# Gives libFuzzer the coverage of the sources that match, by their path from the root.
function(stitch_add_coverage target)
  set(readers "^(support/(json|tables|text)|fit/src/(data|formats|model/formula)|graph/src/stored")
  string(APPEND readers "|frontend/src/stored|nn/src/train/(checkpoint|settings|train)|cli/src/train)")
  set(builders "^(graph|ops|control|nn|fit/src/(likelihood|model))/")
  set(hot_loops "_kernel|ops/src/(special|elementwise)/")
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    if(path MATCHES ${readers})
      set(coverage inline-8bit-counters,pc-table,trace-cmp)
    elseif(path MATCHES ${builders} AND NOT path MATCHES ${hot_loops})
      set(coverage inline-8bit-counters,pc-table)
    else()
      continue()
    endif()
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target}
      APPEND PROPERTY COMPILE_OPTIONS -fsanitize-coverage=${coverage})
  endforeach()
endfunction()

function(stitch_finish_sanitized_targets)
  get_property(layers GLOBAL PROPERTY STITCH_LAYERS)
  foreach(target IN LISTS layers ITEMS stitch_command)
    stitch_add_coverage(${target})
  endforeach()
endfunction()
cmake_language(DEFER CALL stitch_finish_sanitized_targets)
