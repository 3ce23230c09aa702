// RUN: fuse-opt %s --fuse-canonicalize-graph | FileCheck %s

// CHECK-LABEL: @graph_and_sizes
// CHECK-NEXT:  return %arg0
func.func @graph_and_sizes(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %true = arith.constant true
  cf.assert %true, "always"
  %0 = fgraph.transpose %x [1, 0] : tensor<4x8xf32> -> tensor<8x4xf32>
  %1 = fgraph.transpose %0 [1, 0] : tensor<8x4xf32> -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// `canonicalize` would make this an `arith.select`.
// CHECK-LABEL: @control_flow
// CHECK-NEXT:  scf.if
func.func @control_flow(%flag: i1, %a: index, %b: index) -> index {
  %0 = scf.if %flag -> index {
    scf.yield %a : index
  } else {
    scf.yield %b : index
  }
  return %0 : index
}

// CHECK-LABEL: @unused_result
// CHECK-NEXT:  scf.if %{{.*}} -> (tensor<4xf32>) {
// CHECK-NOT:   fgraph.exp
func.func @unused_result(%flag: i1, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0:2 = scf.if %flag -> (tensor<4xf32>, tensor<4xf32>) {
    %unused = fgraph.exp %x : tensor<4xf32>
    %used = fgraph.relu %x : tensor<4xf32>
    scf.yield %unused, %used : tensor<4xf32>, tensor<4xf32>
  } else {
    scf.yield %x, %x : tensor<4xf32>, tensor<4xf32>
  }
  return %0#1 : tensor<4xf32>
}
