// RUN: fuse-opt %s --fuse-graph-to-tensor | fuse-opt --fuse-insert-in-place | FileCheck %s --implicit-check-not=fgraph.insert --implicit-check-not=ftensor.kernel

!all = tensor<4x8xf32>
!row = tensor<1x8xf32>

func.func private @declared(!all)

// The destination moves before the kernel that writes to it.
// CHECK-LABEL: @dead
// CHECK: ftensor.kernel
// CHECK: fgraph.abs
// CHECK: ftensor.kernel
// CHECK: fgraph.neg
// CHECK: ftensor.insert
func.func @dead(%x: !all, %row: !row) -> !all {
  %new = fgraph.neg %row : !row
  %own = fgraph.abs %x : !all
  %y = fgraph.insert %new [0, 1] into %own offsets [2, 0] : !row into !all
  return %y : !all
}

// Both operands are copied.
// CHECK-LABEL: @needed
// CHECK: ftensor.kernel
// CHECK: fgraph.abs
// CHECK: ftensor.kernel map loops [32]
// CHECK: ftensor.kernel map loops [8]
// CHECK: ftensor.insert
func.func @needed(%x: !all, %row: !row) -> (!all, !all) {
  %own = fgraph.abs %x : !all
  %y = fgraph.insert %row [0, 1] into %own offsets [2, 0] : !row into !all
  return %y, %own : !all, !all
}

// CHECK-LABEL: @loop
// CHECK: ftensor.kernel map loops [32]
// CHECK: scf.for
// CHECK: ftensor.kernel map loops [8]
// CHECK: ftensor.insert
func.func @loop(%x: !all, %row: !row) -> !all {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%all = %x) -> !all {
    %new = fgraph.insert %row [0, 1] into %all offsets [%i, 0] : !row into !all
    scf.yield %new : !all
  }
  return %y : !all
}

// CHECK-LABEL: @cache
// CHECK: fexec.save %arg2 of 3
// CHECK: ftensor.kernel
// CHECK: ftensor.insert {{.*}} at %arg2 below %{{.*}} axis 1
// CHECK-NOT: fexec.keep
func.func @cache(%x: !all {fexec.cache = 3}, %new: tensor<4x1xf32>, %at: tensor<4x1xi64>) {
  %y = fgraph.insert %new [0, 1] into %x offsets [0, 0] at %at axis 1 : tensor<4x1xf32> into !all at tensor<4x1xi64>
  fexec.keep %y : !all
  return
}
