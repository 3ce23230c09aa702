// RUN: fuse-opt %s --fgraph-normalize --fuse-graph-to-tensor --ftensor-fuse-kernels | FileCheck %s

!heads = tensor<5x3x8xf32>
!half = tensor<5x3x4xf32>

// Each half has a sum, and the epilogue alone has the loop of 2.
// CHECK-LABEL: @rotate_half
// CHECK: ftensor.kernel dense loops [5, 3, 2, 4, 7]
// CHECK-NEXT: prologue({{.*}}[d0, d4] {{.*}}[d4, d1, d3] {{.*}}[d4, d1, d3 + 4]
// CHECK-NOT: ftensor.kernel
func.func @rotate_half(%x: tensor<5x7xf32>, %sin: tensor<5x1x8xf32>) -> !heads {
  %w = fgraph.constant dense_resource<weights> : tensor<7x24xf32>
  %0 = fgraph.dense %x, %w : (tensor<5x7xf32>, tensor<7x24xf32>) -> tensor<5x24xf32>
  %y = fgraph.reshape %0 [5, 3, 8] : tensor<5x24xf32> -> !heads
  %low = fgraph.slice %y offsets [0, 0, 0] sizes [5, 3, 4] steps [1, 1, 1] : !heads -> !half
  %high = fgraph.slice %y offsets [0, 0, 4] sizes [5, 3, 4] steps [1, 1, 1] : !heads -> !half
  %1 = fgraph.neg %high : !half
  %2 = fgraph.concat %1, %low axis 2 : (!half, !half) -> !heads
  %3 = fgraph.mul %2, %sin : (!heads, tensor<5x1x8xf32>) -> !heads
  %4 = fgraph.add %3, %y : !heads
  return %4 : !heads
}

// Two rows are no pair of columns.
// CHECK-LABEL: @swapped_rows
// CHECK: ftensor.kernel dense loops [2, 24, 7]
// CHECK: ftensor.kernel map
func.func @swapped_rows(%x: tensor<2x7xf32>) -> tensor<2x24xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<7x24xf32>
  %0 = fgraph.dense %x, %w : (tensor<2x7xf32>, tensor<7x24xf32>) -> tensor<2x24xf32>
  %1 = fgraph.slice %0 offsets [1, 0] sizes [2, 24] steps [-1, 1] : tensor<2x24xf32> -> tensor<2x24xf32>
  return %1 : tensor<2x24xf32>
}
