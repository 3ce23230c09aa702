// RUN: fuse-opt %s --split-input-file --fuse-record-source-lifetimes | FileCheck %s

// The sources are read by launches 0 and 2, by launch 1 through an early view, by the entry itself, and never.
// CHECK: source_lifetimes = [0, 3, 1, 2, 2, 3, 0, 0]
!m = memref<4xf32>
module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0, sources = [1.0, 2.0, 3.0, 4.0]>>]} {
  func.func private @pack(%source: !m, %task: index, %scratch: memref<?xi8>) attributes {fexec.task} {
    return
  }
  func.func @main_prepare(%twice: !m, %viewed: memref<2x2xf32>, %loaded: !m, %unused: !m) attributes {fexec.entry} {
    %one = arith.constant 1 : index
    %view = memref.collapse_shape %viewed [[0, 1]] : memref<2x2xf32> into !m
    fexec.launch @pack(%twice) tasks %one scratch %one flops %one bytes %one : !m
    fexec.launch @pack(%view) tasks %one scratch %one flops %one bytes %one : !m
    %element = memref.load %loaded[%one] : !m
    fexec.launch @pack(%twice) tasks %one scratch %one flops %one bytes %one : !m
    return
  }
}

// -----

// With control flow, without a body or with other arguments than the sources, nothing is known.
// CHECK-LABEL: module @unknown
// CHECK-NOT:   source_lifetimes
module @unknown attributes {fuse.entries = [
    #fexec.entry<name = "branches", weights = <bytes = 0, sources = [1.0], source_lifetimes = [0, 0]>>,
    #fexec.entry<name = "declared", weights = <bytes = 0, sources = [1.0]>>,
    #fexec.entry<name = "other", weights = <bytes = 0, sources = [1.0, 2.0]>>]} {
  func.func @branches_prepare(%source: memref<f32>) {
    cf.br ^next
  ^next:
    return
  }
  func.func private @declared_prepare(memref<f32>)
  func.func @other_prepare(%source: memref<f32>) {
    return
  }
}
