# stitch_batch_by_folder(TARGET) compiles the sources of each folder as one translation unit.
#
# Most of a source's time goes on the headers and templates that it shares with its neighbours. So
# names in the anonymous namespaces of one folder must differ. CMake leaves out a source that has
# options or definitions of its own.
function(stitch_batch_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    # The tests link the rest of a program without its main.
    if(NOT source MATCHES "/main[.]cc$")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  # GCC takes every file of a batch for a header, whose classes may not use anonymous types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# stitch_add_layer(NAME [SOURCES folders...] [USES layers...] [LINKS dependencies...]
#                  [EXCLUDE regex])
#
# Makes the object library stitch_NAME from all sources below the folders, by default src/, and adds
# it to libstitch. A layer sees the public headers of those that it uses. Private headers are
# included by their path from the root. All of its include/ is installed.
function(stitch_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "EXCLUDE" "SOURCES;USES;LINKS")
  if(NOT layer_SOURCES)
    set(layer_SOURCES src)
  endif()
  list(TRANSFORM layer_SOURCES APPEND /*.cc)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer_SOURCES})
  if(layer_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${layer_EXCLUDE})
  endif()
  list(TRANSFORM layer_USES PREPEND stitch_)
  set(public_headers "")
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()

  add_library(stitch_${name} OBJECT ${sources})
  stitch_batch_by_folder(stitch_${name})
  target_include_directories(stitch_${name} PUBLIC ${public_headers} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(stitch_${name} PUBLIC ${layer_USES} PRIVATE fmt::fmt ${layer_LINKS})

  target_include_directories(stitch PUBLIC ${public_headers})
  target_link_libraries(stitch PRIVATE stitch_${name})
  set_property(GLOBAL APPEND PROPERTY STITCH_LAYERS stitch_${name})
  if(STITCH_INSTALL AND public_headers)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT development)
  endif()
endfunction()
