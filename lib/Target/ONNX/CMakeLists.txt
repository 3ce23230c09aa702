# ONNX's package uses Protobuf's targets without looking for them.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)

add_fuse_library(FuseONNXImport
  AttentionOperators.cpp
  ContractionOperators.cpp
  ContractionOrder.cpp
  Description.cpp
  ElementwiseOperators.cpp
  ExternalData.cpp
  FusedAttentionOperators.cpp
  FusedNormOperators.cpp
  FusedOperators.cpp
  Import.cpp
  IndexingOperators.cpp
  InlinedNodes.cpp
  ModelFile.cpp
  Node.cpp
  OnnxBuilder.cpp
  OperatorTable.cpp
  QLinearOperators.cpp
  QuantizationOperators.cpp
  ReductionOperators.cpp
  ScalarArithmetic.cpp
  ShapeArithmetic.cpp
  ShapeOperators.cpp
  Signature.cpp
  TensorData.cpp
  WindowOperators.cpp
  LINK_LIBS FuseGraphBuilder FuseSupport)
target_link_libraries(FuseONNXImport PRIVATE onnx_proto)
