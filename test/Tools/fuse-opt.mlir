// Upstream's passes, dialects and transform scripts mix with Fuse's passes.

// RUN: fuse-opt %s --transform-interpreter --linalg-fuse-elementwise-ops --fuse-linalg-to-graph --canonicalize \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK: scf.for
// CHECK: fgraph.exp {{.*}} : tensor<4xf32>
// CHECK: gpu.barrier
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  gpu.barrier
  return %y : tensor<8xf32>
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %exp = transform.structured.match ops{["linalg.exp"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %loop = transform.structured.tile_using_for %exp tile_sizes [4]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
