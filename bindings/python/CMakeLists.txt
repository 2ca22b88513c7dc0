# Builds the extension stitch._core. The folder python/ of the build tree holds it and links to the
# package's sources, so the package can be imported from there.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(stitch_python NB_SUPPRESS_WARNINGS NB_DOMAIN stitch ${sources})
target_compile_options(nanobind-static PRIVATE -w -Os)
target_include_directories(stitch_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stitch_python PRIVATE stitch::stitch)
# With a RUNPATH, the extension would get the system's libstdc++ and libstitch a conda environment's
# TBB, which needs a newer one. An RPATH has both searched for alike.
target_link_options(stitch_python PRIVATE LINKER:--disable-new-dtags)
stitch_batch_by_folder(stitch_python)

set(package ${PROJECT_BINARY_DIR}/python/stitch)
set_target_properties(stitch_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
file(GLOB links ${package}/*)
foreach(link IN LISTS links)
  if(NOT EXISTS ${link})  # Its source is gone.
    file(REMOVE ${link})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS stitch/*)
list(FILTER entries EXCLUDE REGEX "/(__pycache__|_elementwise.pyi|_families.pyi)$")
foreach(entry IN LISTS entries)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()

# The modules of element-wise functions and of densities are written from the library's registries.
set(writer ${CMAKE_CURRENT_SOURCE_DIR}/write_modules.py)
set(written ${package}/_elementwise.py ${package}/_families.py)
add_custom_command(TARGET stitch_python POST_BUILD BYPRODUCTS ${written}
  COMMAND Python::Interpreter ${writer} $<TARGET_FILE:stitch_python> ${package})
set_property(TARGET stitch_python APPEND PROPERTY LINK_DEPENDS ${writer})

if(SKBUILD)
  install(FILES ${written} DESTINATION stitch COMPONENT python)
  install(TARGETS stitch_python LIBRARY DESTINATION stitch COMPONENT python)
  install(TARGETS stitch LIBRARY DESTINATION stitch/lib COMPONENT python NAMELINK_SKIP)
  file(GLOB nanobind_licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${nanobind_licence} DESTINATION stitch/lib/notices RENAME nanobind.copyright
    COMPONENT python)
  # The hash map within nanobind has its notice only at the top of its headers.
  install(FILES ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_growth_policy.h
    DESTINATION stitch/lib/notices RENAME robin-map.copyright COMPONENT python)
  install(DIRECTORY ${notices} DESTINATION stitch/lib COMPONENT python)
  if(STITCH_WITH_LLVM)
    install(TARGETS stitch_codegen LIBRARY DESTINATION stitch/lib COMPONENT python)
  endif()
endif()
