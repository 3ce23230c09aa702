// RUN: fuse-opt %s --fuse-lower-vectors | FileCheck %s

// CHECK-LABEL: @rows(
// CHECK-COUNT-2: vector.transfer_read {{.*}} vector<8xf32>
// CHECK-COUNT-2: vector.transfer_write {{.*}} vector<8xf32>
func.func @rows(%x: memref<2x16xf32>, %y: memref<2x16xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %tile = vector.transfer_read %x[%c0, %c0], %zero {in_bounds = [true, true]} : memref<2x16xf32>, vector<2x8xf32>
  vector.transfer_write %tile, %y[%c0, %c0] {in_bounds = [true, true]} : vector<2x8xf32>, memref<2x16xf32>
  return
}

// A maximum that keeps NaN is one that does not, and a test.
// CHECK-LABEL: @maximum(
// CHECK: vector.reduction <maxnumf>
// CHECK: arith.cmpf uno
func.func @maximum(%x: vector<8xf32>) -> f32 {
  %0 = vector.reduction <maximumf>, %x : vector<8xf32> into f32
  return %0 : f32
}

// One that skips NaN halves the vector until one lane is left.
// CHECK-LABEL: @skipping_maximum(
// CHECK: arith.maxnumf {{.*}} vector<4xf32>
// CHECK: arith.maxnumf {{.*}} vector<2xf32>
// CHECK: arith.maxnumf {{.*}} vector<1xf32>
// CHECK: arith.maxnumf {{.*}} f32
func.func @skipping_maximum(%x: vector<8xf32>, %start: f32) -> f32 {
  %0 = vector.reduction <maxnumf>, %x, %start : vector<8xf32> into f32
  return %0 : f32
}

// CHECK-LABEL: @odd_minimum(
// CHECK: arith.minnumf {{.*}} vector<3xf32>
// CHECK: vector.reduction <minnumf>, {{.*}} vector<3xf32>
func.func @odd_minimum(%x: vector<6xf32>) -> f32 {
  %0 = vector.reduction <minnumf>, %x : vector<6xf32> into f32
  return %0 : f32
}
