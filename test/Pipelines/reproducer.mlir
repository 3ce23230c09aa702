// MLIR's reproducer of a failure replays it: the whole pipeline, or only the pass that failed.

// RUN: not fuse-opt %s --fuse-transformer-pipeline --mlir-pass-pipeline-crash-reproducer=%t.whole
// RUN: not fuse-opt %t.whole --run-reproducer 2>&1 | FileCheck %s
// RUN: not fuse-opt %s --fuse-transformer-pipeline --mlir-pass-pipeline-crash-reproducer=%t.local \
// RUN:   --mlir-pass-pipeline-local-reproducer --mlir-disable-threading
// RUN: not fuse-opt %t.local --run-reproducer 2>&1 | FileCheck %s
// RUN: FileCheck %s --check-prefix=LOCAL < %t.local

// CHECK: error: Fuse cannot compile 'tosa.reduce_product'
// LOCAL: ftensor.kernel
// LOCAL: pipeline: "builtin.module(func.func(fuse-explain-unconverted))"
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  %0 = tosa.exp %x : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = tosa.reduce_product %0 {axis = 1 : i32} : (tensor<4x8xf32>) -> tensor<4x1xf32>
  return %1 : tensor<4x1xf32>
}
