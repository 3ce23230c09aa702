// Reshapes around dense cancel, and products with one matrix are dense.
// RUN: fuse-opt %s --canonicalize | FileCheck %s

!w = tensor<8x5xf32>

// CHECK-LABEL: @reshapes_around_dense(
// CHECK-NEXT: %[[Y:.+]] = fgraph.dense %arg0, %arg1 {{.*}} -> tensor<2x3x5xf32>
// CHECK-NEXT: return %[[Y]]
func.func @reshapes_around_dense(%x: tensor<2x3x8xf32>, %w: !w) -> tensor<2x3x5xf32> {
  %0 = fgraph.reshape %x [6, 8] : tensor<2x3x8xf32> -> tensor<6x8xf32>
  %1 = fgraph.dense %0, %w : (tensor<6x8xf32>, !w) -> tensor<6x5xf32>
  %2 = fgraph.reshape %1 [2, 3, 5] : tensor<6x5xf32> -> tensor<2x3x5xf32>
  return %2 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @dynamic_with_bias(
// CHECK-NEXT: %[[P:.+]] = fgraph.dense %arg0, %arg1 {{.*}} -> tensor<?x?x5xf32>
// CHECK-NEXT: %[[Y:.+]] = fgraph.add %[[P]], %arg2
// CHECK-NEXT: return %[[Y]]
func.func @dynamic_with_bias(%x: tensor<?x?x8xf32>, %w: !w, %b: tensor<5xf32>) -> tensor<?x?x5xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %batch = tensor.dim %x, %c0 : tensor<?x?x8xf32>
  %length = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %rows = arith.muli %batch, %length : index
  %0 = fgraph.reshape %x [%rows, 8] : tensor<?x?x8xf32> -> tensor<?x8xf32>
  %1 = fgraph.dense %0, %w : (tensor<?x8xf32>, !w) -> tensor<?x5xf32>
  %2 = fgraph.add %b, %1 : (tensor<5xf32>, tensor<?x5xf32>) -> tensor<?x5xf32>
  %3 = fgraph.reshape %2 [%batch, %length, 5] : tensor<?x5xf32> -> tensor<?x?x5xf32>
  return %3 : tensor<?x?x5xf32>
}

// The type stays the same, but the sizes change places.
// CHECK-LABEL: @swapped_sizes(
// CHECK: fgraph.reshape
func.func @swapped_sizes(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
  %0 = fgraph.reshape %x [%columns, %rows] : tensor<?x?xf32> -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @reshape_makes_the_rows(
// CHECK-NEXT: fgraph.reshape %arg0 [3, 8]
// CHECK-NEXT: fgraph.dense
func.func @reshape_makes_the_rows(%x: tensor<3x2x4xf32>, %w: !w) -> tensor<3x5xf32> {
  %0 = fgraph.reshape %x [3, 8] : tensor<3x2x4xf32> -> tensor<3x8xf32>
  %1 = fgraph.dense %0, %w : (tensor<3x8xf32>, !w) -> tensor<3x5xf32>
  return %1 : tensor<3x5xf32>
}

// CHECK-LABEL: @addend_per_row(
// CHECK-NEXT: fgraph.dense
// CHECK-NEXT: fgraph.reshape
// CHECK-NEXT: fgraph.add
func.func @addend_per_row(%x: tensor<6x8xf32>, %w: !w, %b: tensor<3x1xf32>) -> tensor<2x3x5xf32> {
  %0 = fgraph.dense %x, %w : (tensor<6x8xf32>, !w) -> tensor<6x5xf32>
  %1 = fgraph.reshape %0 [2, 3, 5] : tensor<6x5xf32> -> tensor<2x3x5xf32>
  %2 = fgraph.add %1, %b : (tensor<2x3x5xf32>, tensor<3x1xf32>) -> tensor<2x3x5xf32>
  return %2 : tensor<2x3x5xf32>
}

// CHECK-LABEL: @shared_reshape(
// CHECK-NEXT: %[[R:.+]] = fgraph.reshape %arg0 [6, 8]
// CHECK-NEXT: fgraph.dense %arg0
// CHECK-NEXT: %[[Y:.+]] = fgraph.reshape {{.*}} [6, 5]
// CHECK-NEXT: return %[[Y]], %[[R]]
func.func @shared_reshape(%x: tensor<2x3x8xf32>, %w: !w) -> (tensor<6x5xf32>, tensor<6x8xf32>) {
  %0 = fgraph.reshape %x [6, 8] : tensor<2x3x8xf32> -> tensor<6x8xf32>
  %1 = fgraph.dense %0, %w : (tensor<6x8xf32>, !w) -> tensor<6x5xf32>
  return %1, %0 : tensor<6x5xf32>, tensor<6x8xf32>
}

// CHECK-LABEL: @matmul_with_transposed_matrix(
// CHECK-NEXT: fgraph.dense %arg0, %arg1 transposed :
func.func @matmul_with_transposed_matrix(%x: tensor<?x3x8xf32>, %w: tensor<5x8xf32>) -> tensor<?x3x5xf32> {
  %0 = fgraph.transpose %w [1, 0] : tensor<5x8xf32> -> !w
  %1 = fgraph.matmul %x, %0 : (tensor<?x3x8xf32>, !w) -> tensor<?x3x5xf32>
  return %1 : tensor<?x3x5xf32>
}

// CHECK-LABEL: @identity_transpose(
// CHECK-NEXT: fgraph.dense %arg0, %arg0 :
func.func @identity_transpose(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %0 = fgraph.transpose %x [0, 1] : tensor<8x8xf32> -> tensor<8x8xf32>
  %1 = fgraph.dense %x, %0 : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}

// Only the first product has its batch from the left.
// CHECK-LABEL: @broadcast_weights(
// CHECK: fgraph.dense %arg0, %arg2
// CHECK-NEXT: fgraph.matmul %arg1
func.func @broadcast_weights(%x: tensor<2x3x8xf32>, %y: tensor<3x8xf32>, %w: !w)
    -> (tensor<2x3x5xf32>, tensor<2x3x5xf32>) {
  %0 = fgraph.broadcast %w [2, 8, 5] : !w -> tensor<2x8x5xf32>
  %1 = fgraph.matmul %x, %0 : (tensor<2x3x8xf32>, tensor<2x8x5xf32>) -> tensor<2x3x5xf32>
  %2 = fgraph.matmul %y, %0 : (tensor<3x8xf32>, tensor<2x8x5xf32>) -> tensor<2x3x5xf32>
  return %1, %2 : tensor<2x3x5xf32>, tensor<2x3x5xf32>
}
