// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-hoist-constants | FileCheck %s

// The bias is copied as it is, and the packed matrix is prepared.
// CHECK:      weights = <bytes = 128, copies = [dense<2.000000e+00> : tensor<4xf32>], copy_offsets = [64],
// CHECK-SAME:   sources = [dense<1.000000e+00> : tensor<4xf32>], prepared_offsets = [0]>
// CHECK:      func @main(%[[X:.*]]: tensor<4xf32>)
// CHECK-NEXT:   %[[PACKED:.*]] = fexec.weight at 0
// CHECK-NEXT:   %[[BIAS:.*]] = fexec.weight at 64
// CHECK-NEXT:   call @dense(%[[X]], %[[PACKED]], %[[BIAS]])
// CHECK:      func @main_prepare(%[[SOURCE:.*]]: tensor<4xf32>) -> tensor<4xf32> attributes {fexec.entry}
// CHECK-NEXT:   call @pack(%[[SOURCE]]) :
!t = tensor<4xf32>
module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @pack(!t) -> !t
  func.func private @dense(!t, !t, !t) -> !t
  func.func @main(%x: !t) -> !t attributes {fexec.entry} {
    %matrix = fgraph.constant dense<1.0> : !t
    %bias = fgraph.constant dense<2.0> : !t
    %packed = call @pack(%matrix) {ftensor.constant} : (!t) -> !t
    %y = call @dense(%x, %packed, %bias) : (!t, !t, !t) -> !t
    return %y : !t
  }
}

// -----

// The results of the larger source come first, and together. Their places stay in the order of use.
// CHECK:      sources = [dense<2.000000e+00> : tensor<8xf32>, dense<1.000000e+00> : tensor<4xf32>], prepared_offsets = [64, 128, 0]>
// CHECK:      func @main_prepare
// CHECK-NEXT:   call @pack_large
// CHECK-NEXT:   call @sum
// CHECK-NEXT:   call @pack(
!t = tensor<4xf32>
!large = tensor<8xf32>
module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @pack(!t) -> !t
  func.func private @pack_large(!large) -> !large
  func.func private @sum(!large) -> !t
  func.func private @read(!t, !large, !t)
  func.func @main() attributes {fexec.entry} {
    %small = fgraph.constant dense<1.0> : !t
    %large = fgraph.constant dense<2.0> : !large
    %a = call @pack(%small) {ftensor.constant} : (!t) -> !t
    %b = call @pack_large(%large) {ftensor.constant} : (!large) -> !large
    %c = call @sum(%large) {ftensor.constant} : (!large) -> !t
    call @read(%a, %b, %c) : (!t, !large, !t) -> ()
    return
  }
}

// -----

// expected-error @below {{the manifest names @main, which is no entry}}
module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @main()
}

// -----

module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  // expected-error @below {{an entry must have one block}}
  func.func @main() attributes {fexec.entry} {
    cf.br ^next
  ^next:
    return
  }
}

// -----

!t = tensor<4xf32>
module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @pack(!t) -> !t
  func.func @main(%x: !t) attributes {fexec.entry} {
    // expected-error @below {{is marked 'ftensor.constant', but is no call on constants alone}}
    %packed = call @pack(%x) {ftensor.constant} : (!t) -> !t
    return
  }
}

// -----

module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @make() -> tensor<4xf32>
  func.func @main() -> tensor<4xf32> attributes {fexec.entry} {
    // expected-error @below {{only calls, control flow and tensor.extract may read a prepared weight}}
    %made = call @make() {ftensor.constant} : () -> tensor<4xf32>
    return %made : tensor<4xf32>
  }
}

// -----

module attributes {fuse.entries = [#fexec.entry<name = "main", weights = <bytes = 0>>]} {
  func.func private @make() -> tensor<?xf32>
  func.func private @read(tensor<?xf32>)
  func.func @main() attributes {fexec.entry} {
    // expected-error @below {{a weight must be a tensor of numbers with a static shape}}
    %made = call @make() {ftensor.constant} : () -> tensor<?xf32>
    call @read(%made) : (tensor<?xf32>) -> ()
    return
  }
}
