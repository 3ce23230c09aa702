// Sizes become arithmetic on the arguments, and a second run adds no check.
// RUN: fuse-opt %s --fgraph-resolve-shapes --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert
// RUN: fuse-opt %s --fgraph-resolve-shapes --fgraph-resolve-shapes \
// RUN:   --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert

// CHECK-LABEL: @through_ops(
// CHECK-DAG: %[[M:.+]] = tensor.dim %arg0, %c0
// CHECK-DAG: %[[N:.+]] = tensor.dim %arg1, %c1
// CHECK: %[[TWICE:.+]] = arith.muli %[[M]], %c2
// CHECK-NOT: tensor.dim
// CHECK: return %[[N]], %[[TWICE]]
func.func @through_ops(%x: tensor<?x8xf32>, %w: tensor<8x?xf32>) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = fgraph.dense %x, %w : (tensor<?x8xf32>, tensor<8x?xf32>) -> tensor<?x?xf32>
  %1 = fgraph.transpose %0 [1, 0] : tensor<?x?xf32> -> tensor<?x?xf32>
  %2 = fgraph.concat %1, %1 axis 1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %3 = fgraph.sum %2 axes [0] : tensor<?x?xf32> -> tensor<?xf32>
  %rows = tensor.dim %2, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %3, %c0 : tensor<?xf32>
  return %rows, %columns : index, index
}

// CHECK-LABEL: @partners(
// CHECK-DAG: %[[A:.+]] = tensor.dim %arg0
// CHECK-DAG: %[[B:.+]] = tensor.dim %arg1
// CHECK: %[[SAME:.+]] = arith.cmpi eq, %[[B]], %[[A]]
// CHECK: cf.assert %[[SAME]], "add 'sum' needs dimension 0 of 'arg1' to equal dimension 0 of 'a'"
// CHECK: fgraph.iota [%[[A]]]
func.func @partners(%a: tensor<?xf32> {fuse.name = "a"}, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %b, %c0 : tensor<?xf32>
  %0 = fgraph.iota [%n] : tensor<?xf32>
  %1 = fgraph.add %a, %b : tensor<?xf32> loc("sum")
  %2 = fgraph.mul %0, %1 : tensor<?xf32>
  return %2 : tensor<?xf32>
}

// CHECK-LABEL: @shared_name(
// CHECK: cf.assert {{.*}} "dimension 1 of 'arg1' must equal dimension 0 of 'arg0', since both are 'n'"
func.func @shared_name(%a: tensor<?xf32> {fuse.dims = ["n"]},
                       %b: tensor<?x?xf32> {fuse.dims = ["", "n"]}) -> tensor<?x?xf32> {
  %0 = fgraph.add %a, %b : (tensor<?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @static_partner(
// CHECK: cf.assert {{.*}} "dense 'layer' needs dimension 0 of 'arg0' to equal 8"
func.func @static_partner(%x: tensor<?xf32>, %w: tensor<8x5xf32>) -> tensor<5xf32> {
  %0 = fgraph.dense %x, %w : (tensor<?xf32>, tensor<8x5xf32>) -> tensor<5xf32> loc("layer")
  return %0 : tensor<5xf32>
}

// The counts are provably equal, and the last reshape changes nothing.
// CHECK-LABEL: @products(
// CHECK: %[[ROWS:.+]] = arith.muli %dim{{.*}}, %dim
// CHECK-NEXT: fgraph.reshape %arg0 [%[[ROWS]], 8]
// CHECK-NEXT: return {{.*}}, %arg0
func.func @products(%x: tensor<?x?x8xf32>) -> (tensor<?x8xf32>, tensor<?x?x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %batch = tensor.dim %x, %c0 : tensor<?x?x8xf32>
  %length = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %each = arith.muli %c8, %length : index
  %all = arith.muli %each, %batch : index
  %rows = arith.divui %all, %c8 : index
  %0 = fgraph.reshape %x [%rows, 8] : tensor<?x?x8xf32> -> tensor<?x8xf32>
  %1 = fgraph.reshape %x [%batch, %length, 8] : tensor<?x?x8xf32> -> tensor<?x?x8xf32>
  return %0, %1 : tensor<?x8xf32>, tensor<?x?x8xf32>
}

// CHECK-LABEL: @bounds(
// CHECK: cf.assert {{.*}} "slice 'head' needs dimension 0 of 'arg0' to be at most 512"
// CHECK: cf.assert {{.*}} "slice 'tail' needs dimension 0 of 'arg0' to be at least 6"
// CHECK: cf.assert {{.*}} "iota 'rest' needs dimension 0 of 'arg0' - 7 to be at least 0"
// CHECK: cf.assert {{.*}} "top_k 'best' needs dimension 0 of 'arg0' to be at least 9"
// CHECK: cf.assert {{.*}} "reshape 'grid' needs dimension 0 of 'arg0' to equal 12"
func.func @bounds(%x: tensor<?xf32>, %table: tensor<512xf32>) {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %less = arith.subi %n, %c7 : index
  %0 = fgraph.slice %table offsets [0] sizes [%n] steps [1] : tensor<512xf32> -> tensor<?xf32> loc("head")
  %1 = fgraph.slice %x offsets [3] sizes [2] steps [2] : tensor<?xf32> -> tensor<2xf32> loc("tail")
  %2 = fgraph.iota [%less] : tensor<?xi64> loc("rest")
  %3:2 = fgraph.top_k %x axis 0 k 9 : tensor<?xf32> -> tensor<9xf32>, tensor<9xi64> loc("best")
  %4 = fgraph.reshape %x [3, 4] : tensor<?xf32> -> tensor<3x4xf32> loc("grid")
  return
}

// A sum stays one factor, so that kernels can split their loops by it.
// CHECK-LABEL: @factored(
// CHECK: %[[TOTAL:.+]] = arith.addi
// CHECK-NOT: arith.addi
// CHECK: %[[ROWS:.+]] = arith.muli %[[TOTAL]], %dim
// CHECK: fgraph.reshape %{{.+}} [%[[ROWS]]]
func.func @factored(%x: tensor<?x?xf32>, %more: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %batch = tensor.dim %x, %c0 : tensor<?x?xf32>
  %past = tensor.dim %x, %c1 : tensor<?x?xf32>
  %new = tensor.dim %more, %c0 : tensor<?xf32>
  %old = arith.muli %batch, %past : index
  %added = arith.muli %new, %batch : index
  %all = arith.addi %old, %added : index
  %0 = fgraph.broadcast %more [%batch, %new] : tensor<?xf32> -> tensor<?x?xf32>
  %1 = fgraph.concat %x, %0 axis 1 : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  %2 = fgraph.reshape %1 [%all] : tensor<?x?xf32> -> tensor<?xf32>
  return %2 : tensor<?xf32>
}

// An equality reaches what was computed before it was known, and half of a size
// needs no check to lie within it.
// CHECK-LABEL: @congruent(
// CHECK: cf.assert {{.*}} "add 'sum' needs
// CHECK: %[[HALF:.+]] = arith.divsi
// CHECK: return %[[HALF]], %[[HALF]]
func.func @congruent(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %m = tensor.dim %a, %c0 : tensor<?xf32>
  %n = tensor.dim %b, %c0 : tensor<?xf32>
  %first = arith.divsi %m, %c2 : index
  %second = arith.divui %n, %c2 : index
  %0 = fgraph.slice %b offsets [%second] sizes [%second] steps [1] : tensor<?xf32> -> tensor<?xf32>
  %1 = fgraph.add %a, %b : tensor<?xf32> loc("sum")
  return %first, %second : index, index
}

// Nothing is known of a size that went through floats, but it is computed first.
// CHECK-LABEL: @through_floats(
// CHECK: math.sqrt
// CHECK: cf.assert {{.*}} "iota 'side' needs a computed size to be at least 0"
// CHECK: fgraph.neg
// CHECK-NOT: math.sqrt
func.func @through_floats(%x: tensor<?xf32>) -> tensor<?xi64> {
  %c0 = arith.constant 0 : index
  %0 = fgraph.neg %x : tensor<?xf32>
  %n = tensor.dim %0, %c0 : tensor<?xf32>
  %word = arith.index_cast %n : index to i64
  %real = arith.sitofp %word : i64 to f32
  %root = math.sqrt %real : f32
  %whole = arith.fptosi %root : f32 to i64
  %side = arith.index_cast %whole : i64 to index
  %1 = fgraph.iota [%side] : tensor<?xi64> loc("side")
  return %1 : tensor<?xi64>
}

func.func private @unknown() -> tensor<?xf32>

// CHECK-LABEL: @unknown_producer(
// CHECK: %[[X:.+]] = call
// CHECK: tensor.dim %[[X]]
func.func @unknown_producer() -> index {
  %c0 = arith.constant 0 : index
  %0 = call @unknown() : () -> tensor<?xf32>
  %n = tensor.dim %0, %c0 : tensor<?xf32>
  return %n : index
}

// -----

func.func @contradiction(%x: tensor<?xf32>, %a: tensor<3xf32>, %b: tensor<4xf32>) {
  %0 = fgraph.add %x, %a : (tensor<?xf32>, tensor<3xf32>) -> tensor<3xf32>
  // expected-error @+1 {{needs 3 to equal 4}}
  %1 = fgraph.add %x, %b : (tensor<?xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}
