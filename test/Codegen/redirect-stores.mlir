// RUN: fuse-opt %s --fuse-redirect-stores --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=ftensor.insert

func.func private @declared(memref<8xf32>)

// A vector is stored whole unless it crosses the end of a row of 6.
// CHECK-LABEL: @vectors
// CHECK: scf.forall
// CHECK-NOT: vector.transfer_write
// CHECK: scf.if
// CHECK: vector.store %arg0, %arg2[
// CHECK: } else {
// CHECK: scf.for
// CHECK: memref.store %{{.*}}, %arg2[
func.func @vectors(%tile: vector<4xf32>, %y: memref<12xf32>, %dest: memref<?xf32>, %start: index) -> memref<12xf32> {
  scf.forall (%i) = (0) to (12) step (4) {
    vector.transfer_write %tile, %y[%i] {in_bounds = [true]} : vector<4xf32>, memref<12xf32>
  }
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  %c100 = arith.constant 100 : index
  ftensor.insert %y [%c2, %c6] into %dest offset %start strides [%c100, %c1] : memref<12xf32> into memref<?xf32>
  return %y : memref<12xf32>
}

// A result that is read back is written to both.
// CHECK-LABEL: @positions
// CHECK: memref.load %arg2[
// CHECK: cf.assert
// CHECK: memref.store %{{.*}}, %arg1[
// CHECK: memref.store %{{.*}}, %arg0[
func.func @positions(%y: memref<4xf32>, %dest: memref<?xf32>, %at: memref<2x2xi64>, %i: index, %n: index) -> memref<4xf32> {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %old = memref.load %y[%c1] : memref<4xf32>
  memref.store %old, %y[%i] : memref<4xf32>
  ftensor.insert %y [%c2, %c2] into %dest offset %c1 strides [%n, %c1] at %at below %n axis 1
      : memref<4xf32> into memref<?xf32> at memref<2x2xi64>
  return %y : memref<4xf32>
}

// -----

func.func @input(%x: memref<4xf32>, %dest: memref<?xf32>, %n: index) {
  // expected-error @below {{must read a result of a bufferized kernel}}
  ftensor.insert %x [%n] into %dest offset %n strides [%n] : memref<4xf32> into memref<?xf32>
  return
}

// -----

func.func @unknown(%v: vector<4xf32>, %y: memref<4xf32>, %dest: memref<?xf32>, %n: index) -> memref<4xf32> {
  // expected-error @below {{is no plain store}}
  vector.store %v, %y[%n] : memref<4xf32>, vector<4xf32>
  ftensor.insert %y [%n] into %dest offset %n strides [%n] : memref<4xf32> into memref<?xf32>
  return %y : memref<4xf32>
}
