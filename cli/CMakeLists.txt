find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(TBB REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
# The library hides its copy of support/.
set(support files/file_bytes.cc files/output_file.cc progress/progress_bar.cc text/encoding.cc
  text/text.cc)
list(TRANSFORM support PREPEND ${PROJECT_SOURCE_DIR}/support/)
add_executable(stitch_command ${sources} ${support})
stitch_batch_by_folder(stitch_command)
set_target_properties(stitch_command PROPERTIES OUTPUT_NAME stitch)
target_include_directories(stitch_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stitch_command
  PRIVATE stitch::stitch fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json TBB::tbb ${CMAKE_DL_LIBS}
          tomlplusplus::tomlplusplus ZLIB::ZLIB)

# The work is done in the library, and the parser takes three times as long to build optimised.
set_source_files_properties(src/arguments.cc PROPERTIES COMPILE_OPTIONS -O0)
# Settings are read once, too.
set_source_files_properties(src/train/configured_model.cc src/train/setting.cc
  PROPERTIES COMPILE_OPTIONS -O0)
