// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels | FileCheck %s --implicit-check-not=ftensor.kernel
// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels=disable=epilogue | FileCheck %s --check-prefix=OFF

!x = tensor<6x5xf32>
!w = tensor<5x6xf32>
!y = tensor<6x6xf32>
!row = tensor<6xf32>

// CHECK-LABEL: @any_dag
// CHECK: ftensor.kernel dense loops [6, 6, 5] over [2]
// CHECK: epilogue(%[[SUM:.*]]: f32, %[[BIAS:.*]] = %arg2[d1] : tensor<6xf32>)
// CHECK-NEXT: %[[T:.*]] = fgraph.sub %[[BIAS]], %[[SUM]]
// CHECK-NEXT: %[[S:.*]] = fgraph.sin %[[T]]
// CHECK-NEXT: %[[Y:.*]] = fgraph.div %[[T]], %[[S]]
// CHECK-NEXT: ftensor.yield %[[Y]] : f32
// OFF-LABEL: @any_dag
// OFF: ftensor.kernel dense
// OFF: ftensor.kernel map
// OFF: return
func.func @any_dag(%x: !x, %w: !w, %bias: !row) -> !y {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.sub %bias, %0 : (!row, !y) -> !y
  %2 = fgraph.sin %1 : !y
  %3 = fgraph.div %1, %2 : !y
  return %3 : !y
}

// CHECK-LABEL: @shared_intermediate_is_a_second_result
// CHECK: %[[K:.*]]:2 = ftensor.kernel dense
// CHECK: return %[[K]]#1, %[[K]]#0
func.func @shared_intermediate_is_a_second_result(%x: !x, %w: !w) -> (!y, !y) {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.relu %0 : !y
  return %1, %0 : !y, !y
}

// CHECK-LABEL: @reshape_splits_the_columns
// CHECK: ftensor.kernel dense loops [6, 2, 3, 5] over [3]
// CHECK: = %arg2[d2] : tensor<3xf32>
func.func @reshape_splits_the_columns(%x: !x, %w: !w, %bias: tensor<3xf32>) -> tensor<6x2x3xf32> {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.reshape %0 [6, 2, 3] : !y -> tensor<6x2x3xf32>
  %2 = fgraph.add %1, %bias : (tensor<6x2x3xf32>, tensor<3xf32>) -> tensor<6x2x3xf32>
  return %2 : tensor<6x2x3xf32>
}

// CHECK-LABEL: @reshape_that_does_not_factor
// CHECK: ftensor.kernel dense loops [6, 6, 5]
// CHECK: ftensor.kernel map loops [9, 4]
func.func @reshape_that_does_not_factor(%x: !x, %w: !w, %bias: tensor<4xf32>) -> tensor<9x4xf32> {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.reshape %0 [9, 4] : !y -> tensor<9x4xf32>
  %2 = fgraph.add %1, %bias : (tensor<9x4xf32>, tensor<4xf32>) -> tensor<9x4xf32>
  return %2 : tensor<9x4xf32>
}

// CHECK-LABEL: @two_elements_of_one_result
// CHECK: ftensor.kernel dense
// CHECK: ftensor.kernel map
func.func @two_elements_of_one_result(%x: !x, %w: !w) -> !y {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.transpose %0 [1, 0] : !y -> !y
  %2 = fgraph.add %0, %1 : !y
  return %2 : !y
}

// CHECK-LABEL: @a_path_leads_around
// CHECK: ftensor.kernel dense
// CHECK: ftensor.kernel sum
// CHECK: ftensor.kernel map
func.func @a_path_leads_around(%x: !x, %w: !w) -> !y {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.sum %0 axes [0] : !y -> !row
  %2 = fgraph.div %0, %1 : (!y, !row) -> !y
  return %2 : !y
}

// CHECK-LABEL: @only_the_slice_is_computed
// CHECK: ftensor.kernel dense loops [6, 2, 5] over [2]
// CHECK-NEXT: = %arg1[d2, d1 + 3]
func.func @only_the_slice_is_computed(%x: !x, %w: !w) -> tensor<6x2xf32> {
  %0 = fgraph.dense %x, %w : (!x, !w) -> !y
  %1 = fgraph.slice %0 offsets [0, 3] sizes [6, 2] steps [1, 1] : !y -> tensor<6x2xf32>
  return %1 : tensor<6x2xf32>
}

// CHECK-LABEL: @siblings
// CHECK: ftensor.kernel dense
// CHECK: prologue({{.*}} = %arg0[{{.*}} = %arg2[{{.*}} = %arg1[
// CHECK: epilogue(%[[UP:.*]]: f32, %[[GATE:.*]]: f32)
// CHECK-NEXT: %[[G:.*]] = fgraph.silu %[[GATE]]
// CHECK-NEXT: fgraph.mul %[[UP]], %[[G]]
func.func @siblings(%x: !x, %gate: !w, %up: !w) -> !y {
  %0 = fgraph.dense %x, %gate : (!x, !w) -> !y
  %1 = fgraph.dense %x, %up : (!x, !w) -> !y
  %2 = fgraph.silu %0 : !y
  %3 = fgraph.mul %1, %2 : !y
  return %3 : !y
}

// CHECK-LABEL: @a_layer_is_no_sibling_of_its_weights
// CHECK-COUNT-2: ftensor.kernel dense
func.func @a_layer_is_no_sibling_of_its_weights(%x: !y, %w: !y) -> !y {
  %0 = fgraph.dense %x, %w : (!y, !y) -> !y
  %1 = fgraph.dense %x, %0 : (!y, !y) -> !y
  return %1 : !y
}

// The reshape is checked to keep the count, however that is spelled.
// CHECK-LABEL: @rows_spelled_otherwise
// CHECK: ftensor.kernel dense
// CHECK: fgraph.relu
// CHECK-NOT: ftensor.kernel
// CHECK: return
func.func @rows_spelled_otherwise(%x: tensor<?x?x4xf32>, %w: tensor<4x6xf32>, %a: index, %b: index) -> tensor<?x6xf32> {
  %rows = arith.addi %a, %b : index
  %0 = fgraph.dense %x, %w : (tensor<?x?x4xf32>, tensor<4x6xf32>) -> tensor<?x?x6xf32>
  %1 = fgraph.reshape %0 [%rows, 6] : tensor<?x?x6xf32> -> tensor<?x6xf32>
  %2 = fgraph.relu %1 : tensor<?x6xf32>
  return %2 : tensor<?x6xf32>
}
