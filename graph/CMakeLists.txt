find_package(Protobuf REQUIRED)
find_library(STITCH_XXHASH xxhash REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/graph.pb.cc ${generated}/graph.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR} graph.proto
  DEPENDS graph.proto)

stitch_add_layer(graph LINKS protobuf::libprotobuf-lite ${STITCH_XXHASH})
target_sources(stitch_graph PRIVATE ${generated}/graph.pb.cc ${generated}/graph.pb.h)
target_include_directories(stitch_graph SYSTEM PRIVATE ${generated})
set_source_files_properties(${generated}/graph.pb.cc PROPERTIES COMPILE_OPTIONS -w)
