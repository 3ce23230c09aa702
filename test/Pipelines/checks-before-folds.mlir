// What an op needs of its sizes is checked even if the op folds away or is dead.
// RUN: fuse-opt %s --fuse-transformer-pipeline=stop-after=normalize | FileCheck %s

// CHECK-LABEL: @folded(
// CHECK: cf.assert {{.*}} "broadcast 'wide' needs dimension 0 of 'arg0' to equal dimension 0 of 'arg1'"
// CHECK-NEXT: return %arg0
func.func @folded(%x: tensor<?xf32>, %like: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %like, %c0 : tensor<?xf32>
  %0 = fgraph.broadcast %x [%n] : tensor<?xf32> -> tensor<?xf32> loc("wide")
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @only_measured(
// CHECK: cf.assert {{.*}} "add 'sum' needs dimension 0 of 'arg1' to equal dimension 0 of 'arg0'"
// CHECK-NOT: fgraph.add
func.func @only_measured(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xi64> {
  %c0 = arith.constant 0 : index
  %0 = fgraph.add %x, %y : tensor<?xf32> loc("sum")
  %n = tensor.dim %0, %c0 : tensor<?xf32>
  %1 = fgraph.iota [%n] : tensor<?xi64>
  return %1 : tensor<?xi64>
}
