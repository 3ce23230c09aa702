// RUN: fuse-opt %s --fuse-simplify-sizes --split-input-file --verify-diagnostics | FileCheck %s

// torch-mlir's reshape to [n, -1, 10], with a case for a negative n.
// CHECK-LABEL: @inferred_size
// CHECK-DAG: %[[N:.+]] = tensor.dim
// CHECK-DAG: %[[HEADS:.+]] = arith.constant 3 : index
// CHECK-DAG: %[[DEPTH:.+]] = arith.constant 10 : index
// CHECK-NOT: arith.select
// CHECK: tensor.from_elements %[[N]], %[[HEADS]], %[[DEPTH]]
func.func @inferred_size(%x: tensor<?x30xf32>) -> tensor<?x?x10xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %ten = arith.constant 10 : i64
  %thirty = arith.constant 30 : i64
  %y = linalg.exp ins(%x : tensor<?x30xf32>) outs(%x : tensor<?x30xf32>) -> tensor<?x30xf32>
  %dim = tensor.dim %y, %c0 : tensor<?x30xf32>
  %n = arith.index_cast %dim : index to i64
  %count = arith.muli %n, %thirty : i64
  %known = arith.muli %n, %ten : i64
  %heads = arith.divsi %count, %known : i64
  %negative = arith.cmpi slt, %n, %zero : i64
  %rows = arith.select %negative, %heads, %n : i64
  %shape = tensor.from_elements %rows, %heads, %ten : tensor<3xi64>
  %z = tensor.reshape %y(%shape) : (tensor<?x30xf32>, tensor<3xi64>) -> tensor<?x?x10xf32>
  return %z : tensor<?x?x10xf32>
}

// -----

// An assertion, even a later one, says that nothing is repeated. Of m nothing is known.
// CHECK-LABEL: @index_of_broadcast
// CHECK: cf.assert %{{.+}}, "sizes differ"
// CHECK: %[[I:.+]] = linalg.index 0
// CHECK: %[[J:.+]] = arith.select
// CHECK-NEXT: tensor.extract %arg0[%[[I]], %[[J]]]
// CHECK-NOT: cf.assert
func.func @index_of_broadcast(%x: tensor<?x?xf32>, %like: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x?xf32>
  %m = tensor.dim %x, %c1 : tensor<?x?xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%like : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %one_row = arith.cmpi eq, %n, %c1 : index
    %row = arith.select %one_row, %c0, %i : index
    %one_column = arith.cmpi eq, %m, %c1 : index
    %column = arith.select %one_column, %c0, %i : index
    %v = tensor.extract %x[%row, %column] : tensor<?x?xf32>
    linalg.yield %v : f32
  } -> tensor<?xf32>
  %count = tensor.dim %like, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %n, %count : index
  cf.assert %same, "sizes differ"
  return %y : tensor<?xf32>
}

// -----

// A size must fit its type. Other arithmetic may wrap around.
// CHECK-LABEL: @narrow_integers
// CHECK: %[[N:.+]] = tensor.dim
// CHECK: cf.assert %{{.+}}, "dimension 0 of argument 0 must be at most 2147483647, since the program computes it in i32"
// CHECK-NOT: cf.assert
// CHECK: %[[HASH:.+]] = arith.muli %{{.+}}, %{{.+}} : i32
// CHECK: %[[EMPTY:.+]] = tensor.empty(%[[N]])
// CHECK: linalg.fill ins(%[[HASH]] : i32) outs(%[[EMPTY]]
func.func @narrow_integers(%x: tensor<?xf32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %factor = arith.constant 1103515245 : i32
  %dim = tensor.dim %x, %c0 : tensor<?xf32>
  %narrow = arith.index_cast %dim : index to i32
  %hash = arith.muli %narrow, %factor : i32
  %n = arith.index_cast %narrow : i32 to index
  %empty = tensor.empty(%n) : tensor<?xi32>
  %y = linalg.fill ins(%hash : i32) outs(%empty : tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// -----

func.func @never_holds(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %negative = arith.cmpi slt, %n, %c0 : index
  // expected-error @below {{a size is not negative}}
  cf.assert %negative, "a size is not negative"
  %y = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}
