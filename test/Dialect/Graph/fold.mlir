// Folds: identities that are exact, and constants that are small.
// RUN: fuse-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @identities(
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.mul %c1, %x : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %b = fgraph.div %a, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c0 = fgraph.constant dense<0.0> : tensor<f32>
  %c = fgraph.sub %b, %c0 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %cm0 = fgraph.constant dense<-0.0> : tensor<f32>
  %d = fgraph.add %c, %cm0 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %e = fgraph.pow %d, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.neg %e : tensor<4x8xf32>
  %y = fgraph.neg %f : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -0 + 0 is +0.
// CHECK-LABEL: @plus_zero(
// CHECK: fgraph.add
func.func @plus_zero(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0 = fgraph.constant dense<0.0> : tensor<f32>
  %y = fgraph.add %x, %c0 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @one_widens_result(
// CHECK: fgraph.mul
func.func @one_widens_result(%x: tensor<8xf32>) -> tensor<4x8xf32> {
  %c1_48f32 = fgraph.constant dense<1.0> : tensor<4x8xf32>
  %y = fgraph.mul %x, %c1_48f32 : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @cast_there_and_back(
// CHECK-NEXT: return %arg0
func.func @cast_there_and_back(%x: tensor<8xf16>) -> tensor<8xf16> {
  %a = fgraph.cast %x : tensor<8xf16> -> tensor<8xf32>
  %y = fgraph.cast %a : tensor<8xf32> -> tensor<8xf16>
  return %y : tensor<8xf16>
}

// CHECK-LABEL: @cast_that_rounds(
// CHECK: fgraph.cast
// CHECK-NEXT: fgraph.cast
func.func @cast_that_rounds(%x: tensor<8xf32>) -> tensor<8xf32> {
  %a = fgraph.cast %x : tensor<8xf32> -> tensor<8xbf16>
  %y = fgraph.cast %a : tensor<8xbf16> -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @cast_that_changes_sign(
// CHECK: fgraph.cast
// CHECK-NEXT: fgraph.cast
func.func @cast_that_changes_sign(%x: tensor<8xi8>) -> tensor<8xi32> {
  %a = fgraph.cast %x : tensor<8xi8> -> tensor<8xui16>
  %y = fgraph.cast %a : tensor<8xui16> -> tensor<8xi32>
  return %y : tensor<8xi32>
}

// CHECK-LABEL: @chains(
// CHECK-NEXT: %[[R:.+]] = fgraph.reshape %arg0 [4, 1, 8]
// CHECK-NEXT: fgraph.broadcast %[[R]] [3, 4, 2, 8]
// CHECK-NEXT: return
func.func @chains(%x: tensor<4x8xf32>) -> tensor<3x4x2x8xf32> {
  %a = fgraph.reshape %x [32] : tensor<4x8xf32> -> tensor<32xf32>
  %b = fgraph.reshape %a [4, 1, 8] : tensor<32xf32> -> tensor<4x1x8xf32>
  %c = fgraph.broadcast %b [4, 2, 8] : tensor<4x1x8xf32> -> tensor<4x2x8xf32>
  %y = fgraph.broadcast %c [3, 4, 2, 8] : tensor<4x2x8xf32> -> tensor<3x4x2x8xf32>
  return %y : tensor<3x4x2x8xf32>
}

// CHECK-LABEL: @one_term(
// CHECK-NEXT: return %arg0
func.func @one_term(%x: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %y = fgraph.mean %x axes [1] keep_dims : tensor<4x1xf32> -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// CHECK-LABEL: @transposes(
// CHECK-NEXT: fgraph.transpose %arg0 [2, 1, 0]
func.func @transposes(%x: tensor<2x3x4xf32>) -> tensor<4x3x2xf32> {
  %0 = fgraph.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %1 = fgraph.transpose %0 [1, 0, 2] : tensor<3x4x2xf32> -> tensor<4x3x2xf32>
  return %1 : tensor<4x3x2xf32>
}

// CHECK-LABEL: @broadcasting_sum(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[11, 12, 13], [24, 25, 26]]>
func.func @broadcasting_sum() -> tensor<2x3xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = fgraph.constant dense<[[10], [20]]> : tensor<2x1xi32>
  %0 = fgraph.add %a, %b : (tensor<2x3xi32>, tensor<2x1xi32>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}

// CHECK-LABEL: @unsigned_division(
// CHECK-NEXT{LITERAL}: fgraph.constant 66 : ui8
func.func @unsigned_division() -> ui8 {
  %a = fgraph.constant 200 : ui8
  %b = fgraph.constant 3 : ui8
  %0 = fgraph.div %a, %b : ui8
  return %0 : ui8
}

// CHECK-LABEL: @signed_remainder(
// CHECK-NEXT{LITERAL}: fgraph.constant -1 : i8
func.func @signed_remainder() -> i8 {
  %a = fgraph.constant -7 : i8
  %b = fgraph.constant 3 : i8
  %0 = fgraph.rem %a, %b : i8
  return %0 : i8
}

// CHECK-LABEL: @division_by_zero(
// CHECK: fgraph.div
func.func @division_by_zero() -> i32 {
  %a = fgraph.constant 1 : i32
  %b = fgraph.constant 0 : i32
  %0 = fgraph.div %a, %b : i32
  return %0 : i32
}

// CHECK-LABEL: @maximum_of_nan(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<0x7FC00000>
func.func @maximum_of_nan() -> tensor<2xf32> {
  %a = fgraph.constant dense<[1.0, 0x7FC00000]> : tensor<2xf32>
  %b = fgraph.constant dense<[0x7FC00000, 1.0]> : tensor<2xf32>
  %0 = fgraph.max %a, %b : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @nan_is_unequal(
// CHECK-NEXT{LITERAL}: fgraph.constant true
func.func @nan_is_unequal() -> i1 {
  %a = fgraph.constant 0x7FC00000 : f32
  %0 = fgraph.compare ne %a, %a : (f32, f32) -> i1
  return %0 : i1
}

// CHECK-LABEL: @ties_to_even(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[0.000000e+00, 2.000000e+00, 2.000000e+00]>
func.func @ties_to_even() -> tensor<3xf16> {
  %a = fgraph.constant dense<[0.5, 1.5, 2.5]> : tensor<3xf16>
  %0 = fgraph.round %a : tensor<3xf16>
  return %0 : tensor<3xf16>
}

// CHECK-LABEL: @cast_of_true(
// CHECK-NEXT{LITERAL}: fgraph.constant 1.000000e+00
func.func @cast_of_true() -> f32 {
  %a = fgraph.constant true
  %0 = fgraph.cast %a : i1 -> f32
  return %0 : f32
}

// CHECK-LABEL: @cast_truncates(
// CHECK-NEXT{LITERAL}: fgraph.constant -2 : i8
func.func @cast_truncates() -> i8 {
  %a = fgraph.constant -2.75 : f32
  %0 = fgraph.cast %a : f32 -> i8
  return %0 : i8
}

// CHECK-LABEL: @cast_out_of_range(
// CHECK: fgraph.cast
func.func @cast_out_of_range() -> i8 {
  %a = fgraph.constant 300.0 : f32
  %0 = fgraph.cast %a : f32 -> i8
  return %0 : i8
}

// CHECK-LABEL: @large_splat(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<5.000000e-01>
func.func @large_splat() -> tensor<512x512xf32> {
  %a = fgraph.constant dense<4.0> : tensor<512x512xf32>
  %0 = fgraph.rsqrt %a : tensor<512x512xf32>
  return %0 : tensor<512x512xf32>
}

// CHECK-LABEL: @large_result(
// CHECK: fgraph.broadcast
func.func @large_result() -> tensor<512x2x3xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = fgraph.broadcast %a [512, 2, 3] : tensor<2x3xi32> -> tensor<512x2x3xi32>
  return %0 : tensor<512x2x3xi32>
}

// CHECK-LABEL: @weights(
// CHECK: fgraph.neg
func.func @weights() -> tensor<2xf32> {
  %a = fgraph.constant #fgraph.file<"/w", offset = 0, hash = 0> : tensor<2xf32>
  %0 = fgraph.neg %a : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @transpose(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[[1], [4]], [[2], [5]], [[3], [6]]]>
func.func @transpose() -> tensor<3x2x1xi32> {
  %a = fgraph.constant dense<[[[1, 2, 3]], [[4, 5, 6]]]> : tensor<2x1x3xi32>
  %0 = fgraph.transpose %a [2, 0, 1] : tensor<2x1x3xi32> -> tensor<3x2x1xi32>
  return %0 : tensor<3x2x1xi32>
}

// CHECK-LABEL: @reshape(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[1, 2], [3, 4], [5, 6]]>
func.func @reshape() -> tensor<3x2xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = fgraph.reshape %a [3, 2] : tensor<2x3xi32> -> tensor<3x2xi32>
  return %0 : tensor<3x2xi32>
}

// CHECK-LABEL: @slice(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[6, 4]]>
func.func @slice() -> tensor<1x2xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = fgraph.slice %a offsets [1, 2] sizes [1, 2] steps [1, -2] : tensor<2x3xi32> -> tensor<1x2xi32>
  return %0 : tensor<1x2xi32>
}

// CHECK-LABEL: @empty_slice(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<>
func.func @empty_slice() -> tensor<2x0xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = fgraph.slice %a offsets [0, 0] sizes [2, 0] steps [1, 1] : tensor<2x3xi32> -> tensor<2x0xi32>
  return %0 : tensor<2x0xi32>
}

// CHECK-LABEL: @concat(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[0, 1, 2, 3], [0, 4, 5, 6]]>
func.func @concat() -> tensor<2x4xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = fgraph.constant dense<0> : tensor<2x1xi32>
  %0 = fgraph.concat %b, %a axis 1 : (tensor<2x1xi32>, tensor<2x3xi32>) -> tensor<2x4xi32>
  return %0 : tensor<2x4xi32>
}

// CHECK-LABEL: @gather(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[[3, 1], [6, 4]]>
func.func @gather() -> tensor<2x2xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = fgraph.constant dense<[-1, 0]> : tensor<2xi8>
  %0 = fgraph.gather %a, %b axis 1 : (tensor<2x3xi32>, tensor<2xi8>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// CHECK-LABEL: @gather_out_of_range(
// CHECK: fgraph.gather
func.func @gather_out_of_range() -> tensor<2xi32> {
  %a = fgraph.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %b = fgraph.constant dense<255> : tensor<ui8>
  %0 = fgraph.gather %a, %b axis 1 : (tensor<2x3xi32>, tensor<ui8>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

// CHECK-LABEL: @iota(
// CHECK-NEXT{LITERAL}: fgraph.constant dense<[0, 1, 2]>
func.func @iota() -> tensor<3xi64> {
  %0 = fgraph.iota [3] : tensor<3xi64>
  return %0 : tensor<3xi64>
}
