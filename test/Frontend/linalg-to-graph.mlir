// RUN: fuse-opt %s --fuse-linalg-to-graph | FileCheck %s --implicit-check-not=linalg.

// CHECK-LABEL: @matmul
// CHECK:      %[[PRODUCT:.*]] = fgraph.dense %arg0, %arg1
// CHECK-NEXT: %[[RESULT:.*]] = fgraph.add %[[PRODUCT]], %arg2
// CHECK-NEXT: return %[[RESULT]]
func.func @matmul(%x: tensor<?x8xf32>, %w: tensor<8x4xf32>, %start: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = linalg.matmul ins(%x, %w : tensor<?x8xf32>, tensor<8x4xf32>) outs(%start : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// Each indexing map becomes a view, and each op of the body an op on tensors.
// CHECK-LABEL: @generic
// CHECK:      %[[TURNED:.*]] = fgraph.transpose %arg0 [1, 0]
// CHECK-NEXT: %[[SUM:.*]] = fgraph.add %[[TURNED]], %arg1
// CHECK-NEXT: fgraph.exp %[[SUM]]
func.func @generic(%x: tensor<3x4xf32>, %bias: tensor<3xf32>) -> tensor<4x3xf32> {
  %empty = tensor.empty() : tensor<4x3xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias : tensor<3x4xf32>, tensor<3xf32>) outs(%empty : tensor<4x3xf32>) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %sum = arith.addf %a, %b : f32
    %power = math.exp %sum : f32
    linalg.yield %power : f32
  } -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// A sum that starts at 0 adds nothing to its terms.
// CHECK-LABEL: @sum
// CHECK:      %[[SUM:.*]] = fgraph.sum %arg0 axes [1]
// CHECK-NEXT: return %[[SUM]]
func.func @sum(%x: tensor<4x?xf32>) -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<4x?xf32>) outs(%zeros : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @collapse
// CHECK:      %[[COUNT:.*]] = arith.muli
// CHECK-NEXT: fgraph.reshape %arg0 [%[[COUNT]], 8]
func.func @collapse(%x: tensor<?x?x8xf32>) -> tensor<?x8xf32> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x8xf32> into tensor<?x8xf32>
  return %0 : tensor<?x8xf32>
}
