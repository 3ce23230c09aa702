// RUN: fuse-opt %s --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-recompose=disable=log_sum_exp | FileCheck %s --check-prefix=OFF

// OFF-NOT: fgraph.compare

!square = tensor<4x4xf32>
!column = tensor<4x1xf32>

// The sum's other reader keeps it.
// CHECK-LABEL: func @shared
// CHECK:         %[[MAX:.*]] = fgraph.reduce_max
// CHECK:         %[[TOTAL:.*]] = fgraph.sum
// CHECK:         fgraph.compare eq %arg0, %[[MAX]]
// CHECK-COUNT-2: fgraph.sum {{.*}} axes [1] keep_dims
// CHECK:         fgraph.log
// CHECK:         return %{{.*}}, %[[TOTAL]]
func.func @shared(%x: !square) -> (!column, !column) {
  %max = fgraph.reduce_max %x axes [1] keep_dims : !square -> !column
  %s = fgraph.sub %x, %max : (!square, !column) -> !square
  %e = fgraph.exp %s : !square
  %total = fgraph.sum %e axes [1] keep_dims : !square -> !column
  %log = fgraph.log %total : !column
  return %log, %total : !column, !column
}

// In each of these, a sum may have no term that is 1.
// CHECK-LABEL: func @other_axis
// CHECK-NOT:     fgraph.compare
func.func @other_axis(%x: !square) -> tensor<4xf32> {
  %max = fgraph.reduce_max %x axes [1] keep_dims : !square -> !column
  %s = fgraph.sub %x, %max : (!square, !column) -> !square
  %e = fgraph.exp %s : !square
  %total = fgraph.sum %e axes [0] : !square -> tensor<4xf32>
  %log = fgraph.log %total : tensor<4xf32>
  return %log : tensor<4xf32>
}

func.func @maximum_across(%x: !square) -> !column {
  %max = fgraph.reduce_max %x axes [1] : !square -> tensor<4xf32>
  %s = fgraph.sub %x, %max : (!square, tensor<4xf32>) -> !square
  %e = fgraph.exp %s : !square
  %total = fgraph.sum %e axes [1] keep_dims : !square -> !column
  %log = fgraph.log %total : !column
  return %log : !column
}

func.func @other_maximum(%x: !square, %y: !square) -> !column {
  %max = fgraph.reduce_max %y axes [1] keep_dims : !square -> !column
  %s = fgraph.sub %x, %max : (!square, !column) -> !square
  %e = fgraph.exp %s : !square
  %total = fgraph.sum %e axes [1] keep_dims : !square -> !column
  %log = fgraph.log %total : !column
  return %log : !column
}

func.func @swapped(%x: !square) -> !column {
  %max = fgraph.reduce_max %x axes [1] keep_dims : !square -> !column
  %s = fgraph.sub %max, %x : (!column, !square) -> !square
  %e = fgraph.exp %s : !square
  %total = fgraph.sum %e axes [1] keep_dims : !square -> !column
  %log = fgraph.log %total : !column
  return %log : !column
}
