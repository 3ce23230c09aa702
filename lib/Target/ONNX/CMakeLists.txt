# ONNX's package uses Protobuf's targets without looking for them.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)

add_fuse_library(FuseONNXImport
  AttentionOperators.cpp
  ContractionOperators.cpp
  ContractionOrder.cpp
  ElementwiseOperators.cpp
  ExternalData.cpp
  GraphBuilder.cpp
  GraphBuilderOps.cpp
  Import.cpp
  IndexingOperators.cpp
  ModelFile.cpp
  Node.cpp
  QuantizationOperators.cpp
  ReductionOperators.cpp
  ScalarArithmetic.cpp
  Schedule.cpp
  ShapeArithmetic.cpp
  ShapeOperators.cpp
  Signature.cpp
  TensorData.cpp
  WindowOperators.cpp
  LINK_LIBS FuseGraphDialect FuseSizes FuseSupport)
target_link_libraries(FuseONNXImport PRIVATE onnx_proto)
