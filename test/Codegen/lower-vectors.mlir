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
