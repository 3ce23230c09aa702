// One spelling each, wherever that keeps the value and the shape.
// RUN: fuse-opt %s --fgraph-normalize | FileCheck %s

// CHECK-LABEL: @powers(
// CHECK-NEXT: %[[S:.+]] = fgraph.square %arg0
// CHECK-NEXT: fgraph.mul %[[S]], %arg0
// CHECK-NEXT: fgraph.reciprocal %arg0
func.func @powers(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>) {
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %a = fgraph.pow %x, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c3 = fgraph.constant dense<3.0> : tensor<f32>
  %b = fgraph.pow %x, %c3 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %cm1 = fgraph.constant dense<-1.0> : tensor<f32>
  %c = fgraph.pow %x, %cm1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %a, %b, %c : tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @exponent_widens_result(
// CHECK: fgraph.pow
func.func @exponent_widens_result(%x: tensor<8xf32>) -> tensor<4x8xf32> {
  %c2_48f32 = fgraph.constant dense<2.0> : tensor<4x8xf32>
  %y = fgraph.pow %x, %c2_48f32 : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @roots_of_non_negative(
// CHECK: fgraph.sqrt
// CHECK-NEXT: fgraph.rsqrt
func.func @roots_of_non_negative(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %a = fgraph.abs %x : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %r = fgraph.pow %a, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %cm0_5 = fgraph.constant dense<-0.5> : tensor<f32>
  %i = fgraph.pow %a, %cm0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %r, %i : tensor<4x8xf32>, tensor<4x8xf32>
}

// The power of -inf is +inf, but its root is NaN.
// CHECK-LABEL: @root_of_any_sign(
// CHECK: fgraph.pow
func.func @root_of_any_sign(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.pow %x, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @exact_inverse(
// CHECK: %[[C:.+]] = fgraph.constant dense<2.500000e-01>
// CHECK-NEXT: fgraph.mul %arg0, %[[C]]
func.func @exact_inverse(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c4 = fgraph.constant dense<4.0> : tensor<f32>
  %y = fgraph.div %x, %c4 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @inexact_inverse(
// CHECK: fgraph.div
func.func @inexact_inverse(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c3 = fgraph.constant dense<3.0> : tensor<f32>
  %y = fgraph.div %x, %c3 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @integer_division(
// CHECK: fgraph.div
func.func @integer_division(%x: tensor<8xi32>) -> tensor<8xi32> {
  %c4_i32 = fgraph.constant dense<4> : tensor<i32>
  %y = fgraph.div %x, %c4_i32 : (tensor<8xi32>, tensor<i32>) -> tensor<8xi32>
  return %y : tensor<8xi32>
}

// CHECK-LABEL: @negation(
// CHECK-NEXT: fgraph.sub %arg0, %arg1
func.func @negation(%x: tensor<4x8xf32>, %z: tensor<8xf32>) -> tensor<4x8xf32> {
  %cm1 = fgraph.constant dense<-1.0> : tensor<f32>
  %n = fgraph.mul %z, %cm1 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  %y = fgraph.add %n, %x : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @mean(
// CHECK-NEXT: fgraph.mean %arg0 axes [1] keep_dims
// CHECK-NEXT: return
func.func @mean(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  %s = fgraph.sum %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c8 = fgraph.constant dense<8.0> : tensor<f32>
  %y = fgraph.div %s, %c8 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @unbiased_is_no_mean(
// CHECK: fgraph.sum
// CHECK-NEXT: fgraph.div
func.func @unbiased_is_no_mean(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  %s = fgraph.sum %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c7 = fgraph.constant dense<7.0> : tensor<f32>
  %y = fgraph.div %s, %c7 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @keep_dims(
// CHECK-NEXT: fgraph.reduce_max %arg0 axes [1] keep_dims
// CHECK-NEXT: return
func.func @keep_dims(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  %s = fgraph.reduce_max %x axes [1] : tensor<4x8xf32> -> tensor<4xf32>
  %y = fgraph.reshape %s [4, 1] : tensor<4xf32> -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @other_unit_axis(
// CHECK: fgraph.reshape
func.func @other_unit_axis(%x: tensor<4x8xf32>) -> tensor<1x4xf32> {
  %s = fgraph.reduce_max %x axes [1] : tensor<4x8xf32> -> tensor<4xf32>
  %y = fgraph.reshape %s [1, 4] : tensor<4xf32> -> tensor<1x4xf32>
  return %y : tensor<1x4xf32>
}

// CHECK-LABEL: @broadcasts(
// CHECK-NEXT: fgraph.add %arg0, %arg1
// CHECK-NEXT: return
func.func @broadcasts(%a: tensor<4x1xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %p = fgraph.broadcast %a [4, 8] : tensor<4x1xf32> -> tensor<4x8xf32>
  %q = fgraph.broadcast %b [4, 8] : tensor<8xf32> -> tensor<4x8xf32>
  %y = fgraph.add %p, %q : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @broadcast_gives_the_shape(
// CHECK-NEXT: fgraph.broadcast
func.func @broadcast_gives_the_shape(%a: tensor<4x1xf32>) -> tensor<4x8xf32> {
  %p = fgraph.broadcast %a [4, 8] : tensor<4x1xf32> -> tensor<4x8xf32>
  %y = fgraph.add %p, %a : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @reversed_difference(
// CHECK-NEXT: %[[M:.+]] = fgraph.mean
// CHECK-NEXT: fgraph.sub %arg0, %[[M]]
func.func @reversed_difference(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %m, %x : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.square %d : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @moments_over_different_axes(
// CHECK: fgraph.sub
// CHECK-NEXT: return
func.func @moments_over_different_axes(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.mean %x axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32>
  %s = fgraph.square %x : tensor<8x8xf32>
  %ms = fgraph.mean %s axes [1] keep_dims : tensor<8x8xf32> -> tensor<8x1xf32>
  %mm = fgraph.square %m : tensor<1x8xf32>
  %y = fgraph.sub %ms, %mm : (tensor<8x1xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @clamp_of_any_sign(
// CHECK: fgraph.max
func.func @clamp_of_any_sign(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0 = fgraph.constant dense<0.0> : tensor<f32>
  %y = fgraph.max %x, %c0 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
