# ONNX's package uses Protobuf's targets without looking for them.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED CONFIG)

add_fuse_library(FuseONNXImport
  AttentionOperators.cpp
  BlockedOperators.cpp
  CacheOperators.cpp
  ContractionOperators.cpp
  ContractionOrder.cpp
  ControlFlowOperators.cpp
  ConvTranspose.cpp
  DataSizes.cpp
  Description.cpp
  ElementwiseOperators.cpp
  EqualWeights.cpp
  ExternalData.cpp
  FusedAttentionOperators.cpp
  FusedNormOperators.cpp
  FusedOperators.cpp
  GraphImporter.cpp
  GridOperators.cpp
  Import.cpp
  IndexingOperators.cpp
  InlinedNodes.cpp
  Interpolation.cpp
  Loops.cpp
  ModelFile.cpp
  Node.cpp
  NodeOrder.cpp
  NormOperators.cpp
  OnnxBuilder.cpp
  OperatorTable.cpp
  PositionOperators.cpp
  QLinearOperators.cpp
  QuantizationOperators.cpp
  RandomOperators.cpp
  ReductionOperators.cpp
  Refusals.cpp
  Regions.cpp
  ResizeOperators.cpp
  ScalarArithmetic.cpp
  ScatterOperators.cpp
  ShapeArithmetic.cpp
  ShapeOperators.cpp
  Signature.cpp
  TensorData.cpp
  WindowOperators.cpp
  LINK_LIBS FuseGraphBuilder FuseSupport)
target_link_libraries(FuseONNXImport PRIVATE onnx_proto)
