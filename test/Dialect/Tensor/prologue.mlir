// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels | FileCheck %s --implicit-check-not=ftensor.kernel

!t = tensor<6x6xf32>

// CHECK-LABEL: @transposes_are_addressing
// CHECK: ftensor.kernel matmul loops [2, 6, 6, 6] over [3]
// CHECK-NEXT: = %arg0[d1, d0, d3] : {{.*}} = %arg0[d2, d0, d3]
func.func @transposes_are_addressing(%x: tensor<6x2x6xf32>) -> tensor<2x6x6xf32> {
  %0 = fgraph.transpose %x [1, 0, 2] : tensor<6x2x6xf32> -> tensor<2x6x6xf32>
  %1 = fgraph.transpose %x [1, 2, 0] : tensor<6x2x6xf32> -> tensor<2x6x6xf32>
  %2 = fgraph.matmul %0, %1 : (tensor<2x6x6xf32>, tensor<2x6x6xf32>) -> tensor<2x6x6xf32>
  return %2 : tensor<2x6x6xf32>
}

// CHECK-LABEL: @norm_stores_a_shared_residual
// CHECK: %[[K:.*]]:2 = ftensor.kernel layer_norm
// CHECK-NEXT: prologue(%[[A:.*]] = %arg1[d0, d1] : {{.*}}, %[[B:.*]] = %arg0[d0, d1]
// CHECK-NEXT: fgraph.sub %[[A]], %[[B]]
// CHECK: return %[[K]]#0, %[[K]]#1
func.func @norm_stores_a_shared_residual(%x: !t, %skip: !t) -> (!t, !t) {
  %0 = fgraph.sub %skip, %x : !t
  %1 = fgraph.layer_norm %0 axis 1 epsilon 1.0e-5 : (!t) -> !t
  return %1, %0 : !t, !t
}

// CHECK-LABEL: @a_reduction_cannot_store_its_input
// CHECK: ftensor.kernel map
// CHECK: ftensor.kernel sum
func.func @a_reduction_cannot_store_its_input(%x: !t) -> (tensor<6xf32>, !t) {
  %0 = fgraph.exp %x : !t
  %1 = fgraph.sum %0 axes [1] : !t -> tensor<6xf32>
  return %1, %0 : tensor<6xf32>, !t
}

// CHECK-LABEL: @broadcast_work_is_not_repeated
// CHECK: ftensor.kernel map loops [6]
// CHECK: ftensor.kernel map loops [6, 6]
func.func @broadcast_work_is_not_repeated(%x: !t, %row: tensor<6xf32>) -> !t {
  %0 = fgraph.exp %row : tensor<6xf32>
  %1 = fgraph.mul %x, %0 : (!t, tensor<6xf32>) -> !t
  return %1 : !t
}
