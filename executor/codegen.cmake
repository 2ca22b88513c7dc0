# Defines stitch_codegen: the module that holds LLVM, which libstitch opens from its own folder.

if(NOT STITCH_WITH_LLVM)
  add_custom_target(stitch_codegen)
  set_source_files_properties(src/cpu/compiler_module.cc
    PROPERTIES COMPILE_DEFINITIONS "STITCH_MODULE_NAME=\"\";STITCH_BUILD_ID=\"\"")
  return()
endif()

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
# The archives give a module that opens five times as fast as the shared library, and shares no
# state with a host's LLVM.
if(TARGET LLVMCodeGen)
  llvm_map_components_to_libnames(llvm_libraries nativecodegen runtimedyld)
else()
  set(llvm_libraries LLVM)
endif()

# The module cannot see the library's hidden functions, so it links its own copy of those that it
# calls. They must keep no state, and must not tell primitives apart by address.
set(borrowed_sources src/kernel/kernel.cc ${PROJECT_SOURCE_DIR}/graph/src/type.cc)

file(GLOB module_sources CONFIGURE_DEPENDS src/cpu/llvm/*.cc)
set(module_exports ${CMAKE_CURRENT_SOURCE_DIR}/src/cpu/llvm/exports.map)
add_library(stitch_codegen MODULE ${module_sources} ${borrowed_sources})
stitch_batch_by_folder(stitch_codegen)
set_target_properties(stitch_codegen PROPERTIES
  PREFIX "" OUTPUT_NAME stitch-codegen-${PROJECT_VERSION} LINK_DEPENDS ${module_exports})
target_include_directories(stitch_codegen
  PRIVATE ${PROJECT_SOURCE_DIR} $<TARGET_PROPERTY:stitch_executor,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(stitch_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(stitch_codegen PRIVATE ${llvm_libraries} fmt::fmt ${CMAKE_DL_LIBS})
target_link_options(stitch_codegen PRIVATE LINKER:--version-script=${module_exports}
  LINKER:--no-undefined LINKER:--as-needed LINKER:--gc-sections)
add_dependencies(stitch stitch_codegen)
if(STITCH_INSTALL)
  install(TARGETS stitch_codegen LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
endif()

# One digest of the sources keys machine code on disk, and tells the library that a module is its own.
file(GLOB digested src/cpu/llvm/* src/cpu/compiler*.h src/kernel/*.h src/kernel/kernel.cc
  ${PROJECT_SOURCE_DIR}/ops/src/*/portable*.h
  ${PROJECT_SOURCE_DIR}/graph/src/primitive.h ${PROJECT_SOURCE_DIR}/graph/include/stitch/graph/dtype.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${digested})
set(digest "")
foreach(source IN LISTS digested)
  file(SHA1 ${source} source_digest)
  string(SHA1 digest "${digest}${source_digest}")
endforeach()
target_compile_definitions(stitch_codegen PRIVATE STITCH_BUILD_ID="${digest}")
set_source_files_properties(src/cpu/compiler_module.cc PROPERTIES COMPILE_DEFINITIONS
  "STITCH_BUILD_ID=\"${digest}\";STITCH_MODULE_NAME=\"$<TARGET_FILE_NAME:stitch_codegen>\"")
