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
// CHECK:      %[[COLUMN:.*]] = fgraph.reshape %arg1 [3, 1]
// CHECK-NEXT: %[[SUM:.*]] = fgraph.add %arg0, %[[COLUMN]]
// CHECK-NEXT: %[[POWERS:.*]] = fgraph.exp %[[SUM]]
// CHECK-NEXT: fgraph.transpose %[[POWERS]] [1, 0]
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

// What upstream's fusion moved above an op comes after it again.
// CHECK-LABEL: @fused_unit_axis_and_transpose
// CHECK:      %[[POWERS:.*]] = fgraph.exp %{{.*}} : tensor<4x3xf32>
// CHECK-NEXT: %[[TURNED:.*]] = fgraph.transpose %[[POWERS]] [1, 0]
// CHECK-NEXT: fgraph.reshape %[[TURNED]] [3, 1, 4]
func.func @fused_unit_axis_and_transpose(%x: tensor<4x3xf32>, %init: tensor<3x1x4xf32>) -> tensor<3x1x4xf32> {
  %wide = tensor.expand_shape %x [[0, 1], [2]] output_shape [4, 1, 3] : tensor<4x3xf32> into tensor<4x1x3xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (k, j, i)>, affine_map<(i, j, k) -> (i, j, k)>],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%wide : tensor<4x1x3xf32>) outs(%init : tensor<3x1x4xf32>) {
  ^bb0(%a: f32, %old: f32):
    %power = math.exp %a : f32
    linalg.yield %power : f32
  } -> tensor<3x1x4xf32>
  return %0 : tensor<3x1x4xf32>
}

// The condition is asked for only if the other loop runs.
// CHECK-LABEL: @assertion_alone
// CHECK-DAG: %[[EMPTY:.*]] = arith.cmpi eq
// CHECK-DAG: %[[ALL:.*]] = fgraph.reduce_min %{{.*}} : tensor<3xi1> -> tensor<i1>
// CHECK:      %[[FLAG:.*]] = tensor.extract %[[ALL]][]
// CHECK-NEXT: %[[HOLDS:.*]] = arith.ori %[[FLAG]], %[[EMPTY]]
// CHECK-NEXT: cf.assert %[[HOLDS]], "a column is off"
func.func @assertion_alone(%x: tensor<?x3xf32>, %flags: tensor<3xi1>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
                  iterator_types = ["parallel", "parallel"]} ins(%x, %flags : tensor<?x3xf32>, tensor<3xi1>) {
  ^bb0(%a: f32, %flag: i1):
    cf.assert %flag, "a column is off"
    linalg.yield
  }
  return
}

// CHECK-LABEL: @affine_size
// CHECK:      %[[TILES:.*]] = arith.ceildivsi
// CHECK:      %[[COUNT:.*]] = arith.minsi %[[TILES]]
// CHECK:      fgraph.broadcast %{{.*}} [%[[COUNT]]]
func.func @affine_size(%n: index) -> tensor<?xf32> {
  %count = affine.min affine_map<()[n] -> (n ceildiv 4, 8)>()[%n]
  %0 = bufferization.alloc_tensor(%count) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @affine_loop_stays_affine
// CHECK: affine.apply
func.func @affine_loop_stays_affine(%buffer: memref<8xf32>, %value: f32) {
  affine.for %i = 0 to 4 {
    %even = affine.apply affine_map<(i) -> (2 * i)>(%i)
    affine.store %value, %buffer[%even] : memref<8xf32>
  }
  return
}

// CHECK-LABEL: @pack
// CHECK:      %[[SPLIT:.*]] = fgraph.reshape %arg0 [2, 4, 3, 2]
// CHECK-NEXT: fgraph.transpose %[[SPLIT]] {{.*}}[2, 0, 1, 3]
func.func @pack(%x: tensor<8x6xf32>, %dest: tensor<3x2x4x2xf32>) -> tensor<3x2x4x2xf32> {
  %0 = linalg.pack %x outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %dest
      : tensor<8x6xf32> -> tensor<3x2x4x2xf32>
  return %0 : tensor<3x2x4x2xf32>
}
