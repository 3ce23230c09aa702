// RUN: fuse-opt %s --fgraph-recompose | FileCheck %s

// CHECK-LABEL: @zero_point_of_input
// CHECK-DAG: %[[A:.+]] = fgraph.cast %arg0
// CHECK-DAG: %[[W:.+]] = fgraph.cast %arg1
// CHECK: %[[COLUMNS:.+]] = fgraph.sum %[[W]]
// CHECK: %[[TERM:.+]] = fgraph.mul %[[COLUMNS]], %arg2
// CHECK: %[[SUMS:.+]] = fgraph.dense %[[A]], %[[W]]
// CHECK: fgraph.sub %[[SUMS]], %[[TERM]]
func.func @zero_point_of_input(%x: tensor<4x4xui8>, %w: tensor<4x4xi8>, %zero: tensor<i32>) -> tensor<4x4xi32> {
  %a = fgraph.cast %x : tensor<4x4xui8> -> tensor<4x4xi32>
  %b = fgraph.cast %w : tensor<4x4xi8> -> tensor<4x4xi32>
  %0 = fgraph.sub %a, %zero : (tensor<4x4xi32>, tensor<i32>) -> tensor<4x4xi32>
  %1 = fgraph.dense %0, %b : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return %1 : tensor<4x4xi32>
}

// CHECK-LABEL: @zero_point_varies_along_the_sum
// CHECK: %[[CENTRED:.+]] = fgraph.sub
// CHECK-NEXT: fgraph.dense %[[CENTRED]]
func.func @zero_point_varies_along_the_sum(%x: tensor<4x4xui8>, %w: tensor<4x4xi8>, %zero: tensor<4xi32>) -> tensor<4x4xi32> {
  %a = fgraph.cast %x : tensor<4x4xui8> -> tensor<4x4xi32>
  %b = fgraph.cast %w : tensor<4x4xi8> -> tensor<4x4xi32>
  %0 = fgraph.sub %a, %zero : (tensor<4x4xi32>, tensor<4xi32>) -> tensor<4x4xi32>
  %1 = fgraph.dense %0, %b : (tensor<4x4xi32>, tensor<4x4xi32>) -> tensor<4x4xi32>
  return %1 : tensor<4x4xi32>
}

// One scale comes first, and the dequantized input has another user.
// CHECK-LABEL: @scales
// CHECK: %[[KEPT:.+]] = fgraph.mul %arg2
// CHECK: %[[SUMS:.+]] = fgraph.dense {{.*}} -> tensor<4x4xi32>
// CHECK: %[[REAL:.+]] = fgraph.cast %[[SUMS]]
// CHECK: %[[SCALE:.+]] = fgraph.mul %arg2, %arg3
// CHECK: %[[RESULT:.+]] = fgraph.mul %[[REAL]], %[[SCALE]]
// CHECK: return %[[RESULT]], %[[KEPT]]
func.func @scales(%x: tensor<4x4xui8>, %w: tensor<4x4xi8>, %s: tensor<f32>, %t: tensor<4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %a = fgraph.cast %x : tensor<4x4xui8> -> tensor<4x4xf32>
  %b = fgraph.cast %w : tensor<4x4xi8> -> tensor<4x4xf32>
  %0 = fgraph.mul %s, %a : (tensor<f32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = fgraph.mul %b, %t : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4x4xf32>
  %2 = fgraph.dense %0, %1 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2, %0 : tensor<4x4xf32>, tensor<4x4xf32>
}

// CHECK-LABEL: @scale_varies_along_the_sum
// CHECK: fgraph.dense {{.*}} -> tensor<4x4xf32>
func.func @scale_varies_along_the_sum(%x: tensor<4x4xui8>, %w: tensor<4x4xi8>, %t: tensor<4xf32>) -> tensor<4x4xf32> {
  %a = fgraph.cast %x : tensor<4x4xui8> -> tensor<4x4xf32>
  %b = fgraph.cast %w : tensor<4x4xi8> -> tensor<4x4xf32>
  %0 = fgraph.mul %b, %t : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4x4xf32>
  %1 = fgraph.dense %a, %0 transposed : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %1 : tensor<4x4xf32>
}

// CHECK-LABEL: @sums_could_overflow
// CHECK: fgraph.dense {{.*}} -> tensor<4x4xf32>
func.func @sums_could_overflow(%x: tensor<4x40000xui8>, %w: tensor<40000x4xui8>) -> tensor<4x4xf32> {
  %a = fgraph.cast %x : tensor<4x40000xui8> -> tensor<4x40000xf32>
  %b = fgraph.cast %w : tensor<40000x4xui8> -> tensor<40000x4xf32>
  %0 = fgraph.dense %a, %b : (tensor<4x40000xf32>, tensor<40000x4xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}
