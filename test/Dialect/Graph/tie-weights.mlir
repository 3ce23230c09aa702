// RUN: fuse-opt %s --fgraph-tie-weights | FileCheck %s

// CHECK-LABEL: func @tied
// CHECK: %[[ROWS:.*]] = fgraph.gather %[[TABLE:.*]], %arg0
// CHECK-COUNT-2: fgraph.dense %[[ROWS]], %[[TABLE]] transposed
// CHECK-NOT: %[[TABLE]] transposed
func.func @tied(%ids: tensor<4xi64>) -> (tensor<4x3xf32>, tensor<4x3xf32>, tensor<4x3xf32>) {
  %table = fgraph.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %equal = fgraph.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %transposed = fgraph.constant dense<[[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]> : tensor<2x3xf32>
  %reshaped = fgraph.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %x = fgraph.gather %table, %ids axis 0 : (tensor<3x2xf32>, tensor<4xi64>) -> tensor<4x2xf32>
  %0 = fgraph.dense %x, %equal transposed : (tensor<4x2xf32>, tensor<3x2xf32>) -> tensor<4x3xf32>
  %1 = fgraph.dense %x, %transposed : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %2 = fgraph.dense %x, %reshaped : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return %0, %1, %2 : tensor<4x3xf32>, tensor<4x3xf32>, tensor<4x3xf32>
}
