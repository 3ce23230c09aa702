// RUN: fuse-opt %s --fgraph-normalize --canonicalize | FileCheck %s

!table = tensor<9x4xf32>
!rows = tensor<?x4xf32>
!ids = tensor<?xi64>
!mask = tensor<?x?xi1>

// CHECK-LABEL: @positions
// CHECK-NEXT: %[[ROWS:.*]] = fgraph.slice %arg0 offsets [0, 0] sizes [%arg1, 4]
// CHECK-NOT: fgraph.gather
func.func @positions(%table: !table, %n: index) -> !rows {
  %0 = fgraph.iota [%n] : !ids
  %1 = fgraph.gather %table, %0 axis 0 : (!table, !ids) -> !rows
  return %1 : !rows
}

// CHECK-LABEL: @stored_positions_for_each_row
// CHECK: fgraph.slice %arg0 offsets [0, 0] sizes [%arg2, 4]
// CHECK: fgraph.broadcast %{{.*}} [%arg1, %arg2, 4]
// CHECK-NOT: fgraph.gather
func.func @stored_positions_for_each_row(%table: !table, %b: index, %n: index) -> tensor<?x?x4xf32> {
  %all = fgraph.constant dense<[[0, 1, 2, 3, 4]]> : tensor<1x5xi64>
  %0 = fgraph.slice %all offsets [0, 0] sizes [1, %n] steps [1, 1] : tensor<1x5xi64> -> tensor<1x?xi64>
  %1 = fgraph.broadcast %0 [%b, %n] : tensor<1x?xi64> -> tensor<?x?xi64>
  %2 = fgraph.gather %table, %1 axis 0 : (!table, tensor<?x?xi64>) -> tensor<?x?x4xf32>
  return %2 : tensor<?x?x4xf32>
}

// CHECK-LABEL: @near_misses
// CHECK-COUNT-4: fgraph.gather
func.func @near_misses(%table: !table, %short: tensor<2x4xf32>, %n: index)
    -> (tensor<3x4xf32>, tensor<3x4xf32>, !rows, !rows) {
  %gap = fgraph.constant dense<[0, 1, 3]> : tensor<3xi64>
  %0 = fgraph.gather %table, %gap axis 0 : (!table, tensor<3xi64>) -> tensor<3x4xf32>
  %past_the_end = fgraph.constant dense<[0, 1, 2]> : tensor<3xi64>
  %1 = fgraph.gather %short, %past_the_end axis 0 : (tensor<2x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  %iota = fgraph.iota [%n] : !ids
  %two = fgraph.constant dense<2> : tensor<i64>
  %shifted = fgraph.add %iota, %two : (!ids, tensor<i64>) -> !ids
  %2 = fgraph.gather %table, %shifted axis 0 : (!table, !ids) -> !rows
  %even = fgraph.mul %iota, %two : (!ids, tensor<i64>) -> !ids
  %3 = fgraph.gather %table, %even axis 0 : (!table, !ids) -> !rows
  return %0, %1, %2, %3 : tensor<3x4xf32>, tensor<3x4xf32>, !rows, !rows
}

// A row's length must be its stride. The indices stay for their other user.
// CHECK-LABEL: @flat_mask
// CHECK: %[[INDICES:.*]] = fgraph.add
// CHECK: fgraph.slice %arg0
// CHECK: %[[OTHER:.*]] = fgraph.gather %arg0
// CHECK: return %{{.*}}, %[[OTHER]], %[[INDICES]]
func.func @flat_mask(%flat: tensor<?xi1>, %b: index, %n: index, %m: index) -> (!mask, !mask, tensor<?x?xi64>) {
  %0 = fgraph.iota [%b] : !ids
  %1 = fgraph.reshape %0 [%b, 1] : !ids -> tensor<?x1xi64>
  %2 = fgraph.from_size %n : tensor<i64>
  %starts = fgraph.mul %1, %2 : (tensor<?x1xi64>, tensor<i64>) -> tensor<?x1xi64>
  %3 = fgraph.iota [%n] : !ids
  %4 = fgraph.add %3, %starts : (!ids, tensor<?x1xi64>) -> tensor<?x?xi64>
  %5 = fgraph.gather %flat, %4 axis 0 : (tensor<?xi1>, tensor<?x?xi64>) -> !mask
  %6 = fgraph.iota [%m] : !ids
  %7 = fgraph.add %starts, %6 : (tensor<?x1xi64>, !ids) -> tensor<?x?xi64>
  %8 = fgraph.gather %flat, %7 axis 0 : (tensor<?xi1>, tensor<?x?xi64>) -> !mask
  return %5, %8, %4 : !mask, !mask, tensor<?x?xi64>
}

!part = tensor<?x?x1xi64>

// With its components swapped, the lookup is a transpose.
// CHECK-LABEL: @tuples
// CHECK: fgraph.slice %arg0 offsets [0, 0] sizes [%arg1, %arg2]
// CHECK: fgraph.gather_nd %arg0
// CHECK-NEXT: return
func.func @tuples(%mask: !mask, %b: index, %n: index) -> (!mask, !mask) {
  %0 = fgraph.iota [%b] : !ids
  %1 = fgraph.reshape %0 [%b, 1, 1] : !ids -> tensor<?x1x1xi64>
  %row = fgraph.broadcast %1 [%b, %n, 1] : tensor<?x1x1xi64> -> !part
  %2 = fgraph.iota [%n] : !ids
  %3 = fgraph.reshape %2 [%n, 1] : !ids -> tensor<?x1xi64>
  %column = fgraph.broadcast %3 [%b, %n, 1] : tensor<?x1xi64> -> !part
  %4 = fgraph.concat %row, %column axis 2 : (!part, !part) -> tensor<?x?x2xi64>
  %5 = fgraph.gather_nd %mask, %4 batch_dims 0 : (!mask, tensor<?x?x2xi64>) -> !mask
  %6 = fgraph.concat %column, %row axis 2 : (!part, !part) -> tensor<?x?x2xi64>
  %7 = fgraph.gather_nd %mask, %6 batch_dims 0 : (!mask, tensor<?x?x2xi64>) -> !mask
  return %5, %7 : !mask, !mask
}

// The mask of the keys is not repeated for the queries until it meets them.
// CHECK-LABEL: @every_query
// CHECK-NOT: fgraph.and
// CHECK: %[[BIAS:.*]] = fgraph.cast %arg0 : tensor<?xi1> -> tensor<?xf32>
// CHECK-NEXT: fgraph.add %arg1, %[[BIAS]]
// CHECK: fgraph.compare gt
// CHECK: fgraph.and
func.func @every_query(%keys: tensor<?xi1>, %scores: tensor<?x?xf32>, %n: index) -> (tensor<?x?xf32>, !mask) {
  %zero = fgraph.constant dense<0> : tensor<i64>
  %0 = fgraph.iota [%n] : !ids
  %1 = fgraph.reshape %0 [%n, 1] : !ids -> tensor<?x1xi64>
  %all = fgraph.compare ge %1, %zero : (tensor<?x1xi64>, tensor<i64>) -> tensor<?x1xi1>
  %2 = fgraph.and %all, %keys : (tensor<?x1xi1>, tensor<?xi1>) -> !mask
  %3 = fgraph.cast %2 : !mask -> tensor<?x?xf32>
  %4 = fgraph.add %scores, %3 : tensor<?x?xf32>
  %most = fgraph.compare gt %1, %zero : (tensor<?x1xi64>, tensor<i64>) -> tensor<?x1xi1>
  %5 = fgraph.and %keys, %most : (tensor<?xi1>, tensor<?x1xi1>) -> !mask
  return %4, %5 : tensor<?x?xf32>, !mask
}

!half = tensor<9x2xf32>

// CHECK-LABEL: @halves
// CHECK: %[[CHOSEN:.*]] = fgraph.select {{.*}} -> tensor<9x2x2xf32>
// CHECK: fgraph.reshape %[[CHOSEN]] [9, 4]
// CHECK: fgraph.broadcast %{{.*}} [9, 2, 2]
// CHECK: fgraph.concat %arg1, %{{.*}} axis 1
// CHECK: fgraph.concat {{.*}} axis 0
func.func @halves(%x: !table, %y: !half) -> (!table, !table, !table, tensor<18x2xf32>) {
  %low = fgraph.slice %x offsets [0, 0] sizes [9, 2] steps [1, 1] : !table -> !half
  %high = fgraph.slice %x offsets [0, 2] sizes [9, 2] steps [1, 1] : !table -> !half
  %0 = fgraph.neg %high : !half
  %rotated = fgraph.concat %0, %low axis 1 : (!half, !half) -> !table
  %twice = fgraph.concat %y, %y axis 1 : (!half, !half) -> !table
  %unrelated = fgraph.concat %y, %low axis 1 : (!half, !half) -> !table
  %stacked = fgraph.concat %0, %low axis 0 : (!half, !half) -> tensor<18x2xf32>
  return %rotated, %twice, %unrelated, %stacked : !table, !table, !table, tensor<18x2xf32>
}

// CHECK-LABEL: @functions_of_halves
// CHECK: fgraph.concat
func.func @functions_of_halves(%y: !half) -> (!table, !table) {
  %twice = fgraph.concat %y, %y axis 1 : (!half, !half) -> !table
  %sin = fgraph.sin %twice : !table
  %cos = fgraph.cos %twice : !table
  return %sin, %cos : !table, !table
}
