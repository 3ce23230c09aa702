// RUN: fuse-opt %s --fuse-transformer-pipeline='offload=all stop-after=strategy' --mlir-print-local-scope | FileCheck %s
// REQUIRES: onednn

// The softmax would go to the library, and the negation would join it.
// CHECK: ftensor.kernel softmax loops [2, 3, 64]
// CHECK: reduction_strategy<tasks = [1, 1, 0]>
// CHECK: ftensor.kernel map
!t = tensor<2x3x64xf32>
func.func @main(%x: !t) -> !t {
  %empty = tensor.empty() : !t
  %0 = ftensor.kernel softmax loops [2, 3, 64] over [2]
    prologue(%a = %x[d0, d1, d2] : !t) { ftensor.yield %a : f32 }
    epilogue(%p: f32) { ftensor.yield %p : f32 }
    outs(%empty[d0, d1, d2] : !t) {ftensor.strategy = #ftensor.reduction_strategy<tasks = [1, 1, 0]>}
  %1 = fgraph.neg %0 : !t
  return %1 : !t
}
