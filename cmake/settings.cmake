# Compiler and linker settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(STITCH_INSTALL)
  include(GNUInstallDirs)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  # Hot loops are generated at run time, so -O3 would only lengthen the build.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

  find_program(STITCH_CCACHE ccache)
  if(STITCH_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${STITCH_CCACHE})
  endif()
  # It is three times as fast as the default linker. Debian 12's mold never ends on some inputs.
  find_program(STITCH_GOLD ld.gold)
  if(STITCH_GOLD)
    add_link_options(-fuse-ld=gold)
  endif()
endif()

# Compensated sums rely on each operation being rounded as written.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(STITCH_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

add_compile_definitions(STITCH_VERSION="${PROJECT_VERSION}")

find_package(fmt REQUIRED)

if(STITCH_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/sanitize.cmake)
endif()
