find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)

# Every build compiles the fuzzer, so that it is linted and cannot rot.
add_library(FuseImportFuzzer OBJECT ImportFuzzer.cpp Mutator.cpp)
configure_fuse_target(FuseImportFuzzer)
target_link_libraries(FuseImportFuzzer PUBLIC FuseONNXImport onnx_proto)

if(FUSE_SANITIZE)
  # Tracing comparisons is slow, and the mutator knows the telling values.
  foreach(target FuseGraphDialect FuseONNXImport)
    target_compile_options(${target} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table
      -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/not-covered.txt)
  endforeach()
  add_executable(fuse-import-fuzzer)
  target_link_libraries(fuse-import-fuzzer PRIVATE FuseImportFuzzer)
  # libFuzzer puts libstdc++ ahead of a shared ASan, which must be loaded first.
  target_link_options(fuse-import-fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
endif()
