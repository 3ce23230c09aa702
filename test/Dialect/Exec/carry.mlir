// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-carry=pairs=auto | FileCheck %s

// CHECK: #fexec.carried<kind = "appended", input = 1, output = 0, axis = 1,
// CHECK-SAME: sizes = [1, 0, 8], like = [0, -1, -1]>
// CHECK: func.func @main(%[[X:.*]]: tensor<?x1x8xf32>, %[[PAST:.*]]: tensor<?x?x8xf32>, %[[MEMORY:.*]]: tensor<?x?x8xf32> {fexec.cache = 0 : i64})
// CHECK-SAME: -> (tensor<?x?x8xf32> {fuse.name = "result1"})
// CHECK: fexec.length %{{.*}} of 0
// CHECK: %[[NEW:.*]] = fgraph.insert %[[X]] [0, 1, 2] into %[[MEMORY]] offsets [0, %{{.*}}, 0]
// CHECK: %[[FILLED:.*]] = fgraph.slice %[[NEW]]
// CHECK: fgraph.neg %[[FILLED]]
// CHECK: fexec.keep %[[NEW]]
func.func @main(%x: tensor<?x1x8xf32>, %past: tensor<?x?x8xf32>) -> (tensor<?x?x8xf32>, tensor<?x?x8xf32>) {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x1x8xf32>
  %own = tensor.dim %past, %c0 : tensor<?x?x8xf32>
  %same = arith.cmpi eq, %own, %rows : index
  cf.assert %same, "rows"
  %present = fgraph.concat %past, %x axis 1 : (tensor<?x?x8xf32>, tensor<?x1x8xf32>) -> tensor<?x?x8xf32>
  %y = fgraph.neg %present : tensor<?x?x8xf32>
  return %present, %y : tensor<?x?x8xf32>, tensor<?x?x8xf32>
}

// -----

// CHECK: kind = "replaced"{{.*}}reason = "another node reads the positions that are overwritten"
// CHECK-NOT: fexec.cache
func.func @main(%x: tensor<2x1xf32>, %past: tensor<2x8xf32>, %at: tensor<2x1xi64>) -> (tensor<2x8xf32>, tensor<2x8xf32>) {
  %present = fgraph.insert %x [0, 1] into %past offsets [0, 0] at %at axis 1
      : tensor<2x1xf32> into tensor<2x8xf32> at tensor<2x1xi64>
  %y = fgraph.neg %past : tensor<2x8xf32>
  return %present, %y : tensor<2x8xf32>, tensor<2x8xf32>
}

// -----

// A list of tokens is no cache, and neither is what comes after the new positions.
// expected-error @below {{carry=auto finds no cache}}
func.func @main(%ids: tensor<1x?xi64>, %past: tensor<?x8xf32>) -> (tensor<1x?xi64>, tensor<?x8xf32>) {
  %x = fgraph.constant dense<1.0> : tensor<1x8xf32>
  %more = fgraph.concat %ids, %ids axis 1 : (tensor<1x?xi64>, tensor<1x?xi64>) -> tensor<1x?xi64>
  %present = fgraph.concat %x, %past axis 0 : (tensor<1x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  return %more, %present : tensor<1x?xi64>, tensor<?x8xf32>
}

// -----

// expected-error @below {{takes a module with one public function}}
module {
  func.func private @declared(tensor<?xf32>) -> tensor<?xf32>
}
