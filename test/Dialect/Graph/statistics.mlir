// The statistics of a row, and the tests around a softmax, get one spelling.
// RUN: fuse-opt %s --fgraph-normalize | FileCheck %s

!x = tensor<4x8xf32>
!row = tensor<4x1xf32>
!flags = tensor<4x8xi1>

// CHECK-LABEL: @unit_axis_comes_late(
// CHECK: %[[MEAN:.+]] = fgraph.mean %arg0 axes [1] keep_dims
// CHECK: %[[SUM:.+]] = fgraph.add %[[MEAN]], %{{.+}} : (tensor<4x1xf32>, tensor<f32>)
// CHECK: %[[ROOT:.+]] = fgraph.rsqrt %[[SUM]]
// CHECK: return %[[ROOT]]
func.func @unit_axis_comes_late(%x: !x) -> !row {
  %epsilon = fgraph.constant dense<1.0e-5> : tensor<4xf32>
  %mean = fgraph.mean %x axes [1] : !x -> tensor<4xf32>
  %sum = fgraph.add %mean, %epsilon : tensor<4xf32>
  %root = fgraph.rsqrt %sum : tensor<4xf32>
  %y = fgraph.reshape %root [4, 1] : tensor<4xf32> -> !row
  return %y : !row
}

// CHECK-LABEL: @unit_axis_elsewhere(
// CHECK-NOT: keep_dims
func.func @unit_axis_elsewhere(%x: !x, %other: tensor<4xf32>) -> (tensor<1x4xf32>, !row) {
  %mean = fgraph.mean %x axes [1] : !x -> tensor<4xf32>
  %a = fgraph.reshape %mean [1, 4] : tensor<4xf32> -> tensor<1x4xf32>
  %sum = fgraph.add %mean, %other : tensor<4xf32>
  %b = fgraph.reshape %sum [4, 1] : tensor<4xf32> -> !row
  return %a, %b : tensor<1x4xf32>, !row
}

// The powers of a row of -inf are 0, so their other user keeps its maximum.
// CHECK-LABEL: @maximum_from_lowest(
// CHECK: %[[MAX:.+]] = fgraph.reduce_max
// CHECK: %[[CLAMPED:.+]] = fgraph.max %[[MAX]]
// CHECK: %[[OLD:.+]] = fgraph.sub %arg0, %[[CLAMPED]]
// CHECK: %[[SHARED:.+]] = fgraph.exp %[[OLD]]
// CHECK: %[[NEW:.+]] = fgraph.sub %arg0, %[[MAX]]
// CHECK: %[[POWERS:.+]] = fgraph.exp %[[NEW]]
// CHECK: %[[Y:.+]] = fgraph.mul %[[POWERS]]
// CHECK: return %[[Y]], %[[SHARED]]
func.func @maximum_from_lowest(%x: !x) -> (!x, !x) {
  %lowest = fgraph.constant dense<-3.40282347E+38> : tensor<f32>
  %max = fgraph.reduce_max %x axes [1] keep_dims : !x -> !row
  %m = fgraph.max %lowest, %max : (tensor<f32>, !row) -> !row
  %s = fgraph.sub %x, %m : (!x, !row) -> !x
  %e = fgraph.exp %s : !x
  %sum = fgraph.sum %e axes [1] keep_dims : !x -> !row
  %inverse = fgraph.reciprocal %sum : !row
  %y = fgraph.mul %inverse, %e : (!row, !x) -> !x
  return %y, %e : !x, !x
}

// A row of -1e35 would underflow.
// CHECK-LABEL: @maximum_from_higher(
// CHECK: %[[CLAMPED:.+]] = fgraph.max
// CHECK-NEXT: fgraph.sub %arg0, %[[CLAMPED]]
func.func @maximum_from_higher(%x: !x) -> !x {
  %low = fgraph.constant dense<-1.0e30> : tensor<f32>
  %max = fgraph.reduce_max %x axes [1] keep_dims : !x -> !row
  %m = fgraph.max %max, %low : (!row, tensor<f32>) -> !row
  %s = fgraph.sub %x, %m : (!x, !row) -> !x
  %e = fgraph.exp %s : !x
  %sum = fgraph.sum %e axes [1] keep_dims : !x -> !row
  %y = fgraph.div %e, %sum : (!x, !row) -> !x
  return %y : !x
}

// CHECK-LABEL: @nan_tests(
// CHECK-NEXT: %[[NAN:.+]] = fgraph.is_nan %arg0
// CHECK-NEXT: %[[A:.+]] = fgraph.select %[[NAN]], %arg1, %arg0
// CHECK-NEXT: %[[OTHER:.+]] = fgraph.compare ne %arg0, %arg1
// CHECK-NEXT: return %[[NAN]], %[[A]], %[[OTHER]]
func.func @nan_tests(%x: !x, %y: !x) -> (!flags, !x, !flags) {
  %nan = fgraph.compare ne %x, %x : (!x, !x) -> !flags
  %number = fgraph.compare eq %x, %x : (!x, !x) -> !flags
  %a = fgraph.select %number, %x, %y : (!flags, !x, !x) -> !x
  %other = fgraph.compare ne %x, %y : (!x, !x) -> !flags
  return %nan, %a, %other : !flags, !x, !flags
}

// A cast to f16 makes more numbers infinite, so it stays.
// CHECK-LABEL: @any_above_infinity(
// CHECK: %[[EQUAL:.+]] = fgraph.compare eq %arg0
// CHECK-NEXT: %[[ALL:.+]] = fgraph.reduce_min %[[EQUAL]]
// CHECK-NEXT: fgraph.not %[[ALL]]
// CHECK-NEXT: %[[HALF:.+]] = fgraph.cast %arg0
// CHECK-NEXT: fgraph.compare eq %[[HALF]]
func.func @any_above_infinity(%x: !x) -> (tensor<4xi1>, !flags) {
  %wide_infinity = fgraph.constant dense<0xFFF0000000000000> : tensor<f64>
  %half_infinity = fgraph.constant dense<0xFC00> : tensor<f16>
  %wide = fgraph.cast %x : !x -> tensor<4x8xf64>
  %above = fgraph.compare ne %wide, %wide_infinity : (tensor<4x8xf64>, tensor<f64>) -> !flags
  %any = fgraph.reduce_max %above axes [1] : !flags -> tensor<4xi1>
  %half = fgraph.cast %x : !x -> tensor<4x8xf16>
  %low = fgraph.compare eq %half, %half_infinity : (tensor<4x8xf16>, tensor<f16>) -> !flags
  return %any, %low : tensor<4xi1>, !flags
}

// CHECK-LABEL: @count_in_another_shape(
// CHECK: %[[MEAN:.+]] = fgraph.mean %arg0 axes [1]
// CHECK-NEXT: return %[[MEAN]]
func.func @count_in_another_shape(%x: tensor<?x8xf32>, %n: index) -> tensor<?xf32> {
  %eight = fgraph.constant dense<8.0> : tensor<f32>
  %column = fgraph.broadcast %eight [%n, 1] : tensor<f32> -> tensor<?x1xf32>
  %count = fgraph.reshape %column [%n] : tensor<?x1xf32> -> tensor<?xf32>
  %sum = fgraph.sum %x axes [1] : tensor<?x8xf32> -> tensor<?xf32>
  %mean = fgraph.div %sum, %count : tensor<?xf32>
  return %mean : tensor<?xf32>
}

// CHECK-LABEL: @single_head(
// CHECK-NEXT: %[[MAX:.+]] = fgraph.reduce_max %arg0 axes [1] keep_dims
// CHECK-NEXT: fgraph.sub %arg0, %[[MAX]]
func.func @single_head(%x: !x) -> !x {
  %max = fgraph.reduce_max %x axes [1] : !x -> tensor<4xf32>
  %0 = fgraph.reshape %max [4, 1, 1] : tensor<4xf32> -> tensor<4x1x1xf32>
  %1 = fgraph.broadcast %0 [4, 1, 8] : tensor<4x1x1xf32> -> tensor<4x1x8xf32>
  %2 = fgraph.reshape %1 [4, 8] : tensor<4x1x8xf32> -> !x
  %y = fgraph.sub %x, %2 : !x
  return %y : !x
}

// A reshape that does more than drop unit axes stays, and so does a shared broadcast.
// CHECK-LABEL: @no_squeeze(
// CHECK-DAG: fgraph.broadcast %{{.+}} [4, 2, 4]
// CHECK-DAG: fgraph.broadcast %{{.+}} [4, 1, 8]
// CHECK-NOT: fgraph.broadcast
func.func @no_squeeze(%s: tensor<4xf32>) -> (!x, !x, tensor<4x1x8xf32>) {
  %0 = fgraph.reshape %s [4, 1, 1] : tensor<4xf32> -> tensor<4x1x1xf32>
  %1 = fgraph.broadcast %0 [4, 2, 4] : tensor<4x1x1xf32> -> tensor<4x2x4xf32>
  %2 = fgraph.reshape %1 [4, 8] : tensor<4x2x4xf32> -> !x
  %3 = fgraph.broadcast %0 [4, 1, 8] : tensor<4x1x1xf32> -> tensor<4x1x8xf32>
  %4 = fgraph.reshape %3 [4, 8] : tensor<4x1x8xf32> -> !x
  return %2, %4, %3 : !x, !x, tensor<4x1x8xf32>
}
