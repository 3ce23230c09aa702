// RUN: fuse-opt %s --fuse-tosa-to-graph | FileCheck %s

// The same weights for each batch make a dense layer, and zero points of 0 leave nothing.
// CHECK-LABEL: @matmul
// CHECK:      %[[WEIGHTS:.*]] = fgraph.reshape %arg1 {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT: %[[PRODUCT:.*]] = fgraph.dense %arg0, %[[WEIGHTS]]
// CHECK-NEXT: %[[RESULT:.*]] = fgraph.tanh %[[PRODUCT]]
// CHECK-NEXT: return %[[RESULT]]
func.func @matmul(%x: tensor<1x3x8xf32>, %w: tensor<1x8x4xf32>) -> tensor<1x3x4xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.matmul %x, %w, %zero, %zero
      : (tensor<1x3x8xf32>, tensor<1x8x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x4xf32>
  %1 = tosa.tanh %0 : (tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  return %1 : tensor<1x3x4xf32>
}

// CHECK-LABEL: @inferred_size
// CHECK:      %[[ROWS:.*]] = tensor.dim %arg0
// CHECK:      %[[COUNT:.*]] = arith.muli %[[ROWS]], %c3
// CHECK:      fgraph.reshape %arg0 [%[[COUNT]], 2]
func.func @inferred_size(%x: tensor<?x6xf32>) -> tensor<?x2xf32> {
  %shape = tosa.const_shape {values = dense<[-1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %0 = tosa.reshape %x, %shape : (tensor<?x6xf32>, !tosa.shape<2>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// CHECK-LABEL: @more_static_result
// CHECK:      fgraph.exp %arg0
// CHECK:      cf.assert {{.*}} "tosa.exp needs a dynamic size to be 4"
// CHECK-NEXT: fgraph.reshape {{.*}} -> tensor<4xf32>
func.func @more_static_result(%x: tensor<?xf32>) -> tensor<4xf32> {
  %0 = tosa.exp %x : (tensor<?xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @from_unranked
// CHECK:      %[[RANKED:.*]] = tensor.cast
// CHECK-NEXT: fgraph.exp %[[RANKED]]
func.func @from_unranked(%x: tensor<*xf32>) -> tensor<?xf32> {
  %0 = tensor.cast %x : tensor<*xf32> to tensor<?xf32>
  %1 = tosa.exp %0 : (tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
