// DEFINE: %{kernels} = fuse-opt %s --split-input-file --fuse-transformer-pipeline='stop-after=fuse disable=padding'
// RUN: %{kernels} | fuse-opt --split-input-file --ftensor-skip-padding | FileCheck %s

// The packed rows lie in the workspace, so an object's caller needs no heap.
// RUN: fuse-opt %s --split-input-file --fuse-transformer-pipeline='stop-after=bufferize' \
// RUN:   | FileCheck %s --check-prefix=PLANNED --implicit-check-not=fexec.reserve --implicit-check-not=own_scratch
// PLANNED: fuse.padding = #fuse.padding<masks = ["arg1"], zero = false>

!x = tensor<4x9x8xf32>
!scores = tensor<4x9x9xf32>

// CHECK: fuse.padding = #fuse.padding<masks = ["arg1"], zero = false>
// CHECK-LABEL: @pooled_under_the_mask
// CHECK: %[[ROWS:.*]] = arith.minui
// CHECK: ftensor.kernel gather loops [%[[ROWS]], 8]
// CHECK: ftensor.kernel dense loops [%[[ROWS]], 8, 8]
// CHECK: ftensor.from_packed
// CHECK: %[[MIXED:.*]] = ftensor.kernel attention loops [4, 9, 8, 9, 8]
// CHECK: ftensor.to_packed %[[MIXED]], %{{.*}} rows %[[ROWS]]
// CHECK: ftensor.kernel gather loops [36, 8]
// CHECK: ftensor.kernel sum loops [4, 8, 9]
func.func @pooled_under_the_mask(%in: !x, %mask: tensor<4x9xi1>, %w: tensor<8x8xf32>) -> tensor<4x8xf32> {
  %hidden = fgraph.constant dense<0xFF800000> : tensor<f32>
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %x = fgraph.dense %in, %w : (!x, tensor<8x8xf32>) -> !x
  %keys = fgraph.transpose %x [0, 2, 1] : !x -> tensor<4x8x9xf32>
  %products = fgraph.matmul %x, %keys : (!x, tensor<4x8x9xf32>) -> !scores
  %sees = fgraph.reshape %mask [4, 1, 9] : tensor<4x9xi1> -> tensor<4x1x9xi1>
  %scores = fgraph.select %sees, %products, %hidden : (tensor<4x1x9xi1>, !scores, tensor<f32>) -> !scores
  %weights = fgraph.softmax %scores axis 2 : !scores
  %y = fgraph.matmul %weights, %x : (!scores, !x) -> !x
  %counts = fgraph.reshape %mask [4, 9, 1] : tensor<4x9xi1> -> tensor<4x9x1xi1>
  %masked = fgraph.select %counts, %y, %zero : (tensor<4x9x1xi1>, !x, tensor<f32>) -> !x
  %sum = fgraph.sum %masked axes [1] : !x -> tensor<4x8xf32>
  return %sum : tensor<4x8xf32>
}

// -----

!x = tensor<4x4x8xf32>
!scores = tensor<4x4x4xf32>

// The pooling reads the mask with its axes swapped.
// CHECK: #fuse.padding<masks = ["arg1"], zero = false, node = "{{.*}}", reason = "it lets masked positions affect others">
// CHECK-LABEL: @pooled_under_another_mask
// CHECK-NOT: ftensor.from_packed
func.func @pooled_under_another_mask(%x: !x, %mask: tensor<4x4xi1>) -> tensor<4x8xf32> {
  %hidden = fgraph.constant dense<0xFF800000> : tensor<f32>
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %keys = fgraph.transpose %x [0, 2, 1] : !x -> tensor<4x8x4xf32>
  %products = fgraph.matmul %x, %keys : (!x, tensor<4x8x4xf32>) -> !scores
  %sees = fgraph.reshape %mask [4, 1, 4] : tensor<4x4xi1> -> tensor<4x1x4xi1>
  %scores = fgraph.select %sees, %products, %hidden : (tensor<4x1x4xi1>, !scores, tensor<f32>) -> !scores
  %weights = fgraph.softmax %scores axis 2 : !scores
  %y = fgraph.matmul %weights, %x : (!scores, !x) -> !x
  %swapped = fgraph.transpose %mask [1, 0] : tensor<4x4xi1> -> tensor<4x4xi1>
  %counts = fgraph.reshape %swapped [4, 4, 1] : tensor<4x4xi1> -> tensor<4x4x1xi1>
  %masked = fgraph.select %counts, %y, %zero : (tensor<4x4x1xi1>, !x, tensor<f32>) -> !x
  %sum = fgraph.sum %masked axes [1] : !x -> tensor<4x8xf32>
  return %sum : tensor<4x8xf32>
}

// -----

!x = tensor<4x9x8xf32>
!scores = tensor<4x9x9xf32>

// The queries are as many as the keys, but are other tokens.
// CHECK: reason = "its queries are not the positions that the mask covers">
// CHECK-LABEL: @cross_attention
// CHECK-NOT: ftensor.from_packed
func.func @cross_attention(%x: !x, %mask: tensor<4x9xi1>, %queries: !x) -> !x {
  %hidden = fgraph.constant dense<0xFF800000> : tensor<f32>
  %keys = fgraph.transpose %x [0, 2, 1] : !x -> tensor<4x8x9xf32>
  %products = fgraph.matmul %queries, %keys : (!x, tensor<4x8x9xf32>) -> !scores
  %sees = fgraph.reshape %mask [4, 1, 9] : tensor<4x9xi1> -> tensor<4x1x9xi1>
  %scores = fgraph.select %sees, %products, %hidden : (tensor<4x1x9xi1>, !scores, tensor<f32>) -> !scores
  %weights = fgraph.softmax %scores axis 2 : !scores
  %y = fgraph.matmul %weights, %x : (!scores, !x) -> !x
  return %y : !x
}
