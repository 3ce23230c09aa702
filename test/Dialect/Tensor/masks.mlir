// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels | FileCheck %s --implicit-check-not=ftensor.kernel

!row = tensor<300xf32>
!column = tensor<300x1xf32>
!t = tensor<300x300xf32>
!mask = tensor<300x300xi1>

// CHECK-LABEL: @each_reader_compares
// CHECK: ftensor.kernel softmax
// CHECK: fgraph.compare
// CHECK: ftensor.kernel sum
// CHECK: fgraph.compare
func.func @each_reader_compares(%i: !column, %j: !row, %x: !t, %y: !t) -> (!t, !row) {
  %mask = fgraph.compare le %j, %i : (!row, !column) -> !mask
  %0 = fgraph.select %mask, %x, %y : (!mask, !t, !t) -> !t
  %1 = fgraph.softmax %0 axis 1 : !t
  %2 = fgraph.select %mask, %y, %x : (!mask, !t, !t) -> !t
  %3 = fgraph.sum %2 axes [1] : !t -> !row
  return %1, %3 : !t, !row
}

// CHECK-LABEL: @costly_work_is_stored
// CHECK: ftensor.kernel map
// CHECK: fgraph.pow
// CHECK: ftensor.kernel sum
// CHECK: ftensor.kernel sum
func.func @costly_work_is_stored(%i: !column, %j: !row) -> (!row, !row) {
  %0 = fgraph.pow %i, %j : (!column, !row) -> !t
  %1 = fgraph.sum %0 axes [0] : !t -> !row
  %2 = fgraph.sum %0 axes [1] : !t -> !row
  return %1, %2 : !row, !row
}

// CHECK-LABEL: @a_whole_input_is_no_mask
// CHECK: ftensor.kernel map
// CHECK: ftensor.kernel sum
// CHECK: ftensor.kernel sum
func.func @a_whole_input_is_no_mask(%x: !t, %j: !row) -> (!row, !row) {
  %0 = fgraph.sub %j, %x : (!row, !t) -> !t
  %1 = fgraph.sum %0 axes [0] : !t -> !row
  %2 = fgraph.sum %0 axes [1] : !t -> !row
  return %1, %2 : !row, !row
}

// CHECK-LABEL: @a_factor_is_stored
// CHECK: ftensor.kernel map
// CHECK: ftensor.kernel dense
func.func @a_factor_is_stored(%i: !column, %j: !row, %w: !t) -> !t {
  %0 = fgraph.sub %i, %j : (!column, !row) -> !t
  %1 = fgraph.dense %0, %w : (!t, !t) -> !t
  return %1 : !t
}
