# Copies each code block of the manual to a file in ${blocks_dir}, which tests include or read.
#
# The file is PAGE/HEADING.KIND, in lower case with dashes. Blocks before the first subheading are
# under "top", and later ones of a kind under one heading get -2, -3 and so on. KIND is the block's
# language, or "inc" for C and C++. This happens while configuring, since lint runs before the build.

set(blocks_dir ${CMAKE_CURRENT_BINARY_DIR}/blocks)

# Appends the files that it writes to `blocks`.
function(stitch_extract_blocks page)
  cmake_path(GET page STEM folder)
  string(TOLOWER ${folder} folder)
  file(READ ${page} rest)
  string(APPEND rest "\n")
  set(heading top)
  set(number 0)
  set(file "")
  # A list of lines would trip over their semicolons and brackets.
  while(rest MATCHES "^([^\n]*)\n")
    set(line "${CMAKE_MATCH_1}")
    string(LENGTH "${CMAKE_MATCH_0}" length)
    string(SUBSTRING "${rest}" ${length} -1 rest)
    math(EXPR number "${number} + 1")

    if(file AND line STREQUAL "```")
      file(CONFIGURE OUTPUT ${file} @ONLY CONTENT "@code@")
      list(APPEND blocks ${file})
      set(file "")
    elseif(file)
      string(APPEND code "${line}\n")
    elseif(line MATCHES "^##+ (.+)")
      string(TOLOWER "${CMAKE_MATCH_1}" heading)
      string(REGEX REPLACE "[^a-z0-9_ -]" "" heading "${heading}")
      string(REPLACE " " "-" heading "${heading}")
    elseif(line MATCHES "^```([a-z]+)$")
      set(kind ${CMAKE_MATCH_1})
      set(code "")
      if(kind MATCHES "^c(pp)?$")
        set(kind inc)
        math(EXPR first "${number} + 1")
        set(code "#line ${first} \"${page}\"\n")
      endif()
      set(file ${blocks_dir}/${folder}/${heading}.${kind})
      set(count 1)
      while(file IN_LIST blocks)
        math(EXPR count "${count} + 1")
        set(file ${blocks_dir}/${folder}/${heading}-${count}.${kind})
      endwhile()
    endif()
  endwhile()
  set(blocks ${blocks} PARENT_SCOPE)
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md
  ${PROJECT_SOURCE_DIR}/docs/graphs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
set(blocks "")
foreach(page IN LISTS pages)
  stitch_extract_blocks(${page})
endforeach()

file(GLOB_RECURSE stale ${blocks_dir}/*)
list(REMOVE_ITEM stale ${blocks})
if(stale)
  file(REMOVE ${stale})
endif()

# As system headers, since examples leave their results unused.
add_library(stitch_blocks INTERFACE)
target_include_directories(stitch_blocks SYSTEM INTERFACE ${blocks_dir})
target_compile_definitions(stitch_blocks INTERFACE STITCH_BLOCKS_DIR="${blocks_dir}")
