// RUN: fuse-opt %s --fgraph-arrange-convolutions | FileCheck %s

!x = tensor<1x8x2xf32>
!first = tensor<1x2x8xf32>
!w = tensor<1x2x2xf32>
!c = tensor<2xf32>

// CHECK-LABEL: @one_layout
// CHECK:      %[[A:.*]] = fgraph.conv %arg0 channels_first,
// CHECK:      %[[R:.*]] = fgraph.transpose %arg0 [0, 2, 1]
// CHECK-NEXT: %[[SUM:.*]] = fgraph.sub %[[R]], %[[A]]
// CHECK-NEXT: %[[BOTH:.*]] = fgraph.concat %[[SUM]], %[[A]] axis 2
// CHECK-NEXT: %[[P:.*]] = fgraph.max_pool %[[BOTH]] window
// CHECK-NEXT: return %[[P]]
func.func @one_layout(%x: !first, %w: !w) -> tensor<1x4x4xf32> {
  %0 = fgraph.conv %x channels_first, %w strides [1] dilations [1] pads [0, 0] : (!first, !w) -> !x
  %1 = fgraph.transpose %0 [0, 2, 1] : !x -> !first
  %2 = fgraph.sub %x, %1 : !first
  %3 = fgraph.concat %2, %1 axis 1 : (!first, !first) -> tensor<1x4x8xf32>
  %4 = fgraph.max_pool %3 channels_first window [2] strides [2] dilations [1] pads [0, 0]
      : (tensor<1x4x8xf32>) -> tensor<1x4x4xf32>
  return %4 : tensor<1x4x4xf32>
}

// CHECK-LABEL: @other_transpose
// CHECK-NEXT: fgraph.transpose
// CHECK-NEXT: fgraph.relu
func.func @other_transpose(%x: !x) -> !first {
  %0 = fgraph.transpose %x [0, 2, 1] : !x -> !first
  %1 = fgraph.relu %0 : !first
  return %1 : !first
}

// CHECK-LABEL: @batch_norm
// CHECK-DAG:  %[[W:.*]] = fgraph.constant dense<{{\[+}}2.000000e+00, 6.000000e+00], [6.000000e+00, 1.200000e+01]]]>
// CHECK-DAG:  %[[B:.*]] = fgraph.constant dense<[-4.000000e+00, -9.000000e+00]>
// CHECK:      %[[Y:.*]] = fgraph.conv %arg0, %[[W]]
// CHECK-NEXT: %[[Z:.*]] = fgraph.add %[[Y]], %[[B]]
// CHECK-NEXT: return %[[Z]]
func.func @batch_norm(%x: !x) -> !x {
  %w = fgraph.constant dense<[[[1.0, 2.0], [3.0, 4.0]]]> : !w
  %s = fgraph.constant dense<[2.0, 3.0]> : !c
  %0 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (!x, !w) -> !x
  %1 = fgraph.sub %0, %s : (!x, !c) -> !x
  %2 = fgraph.mul %s, %1 : (!c, !x) -> !x
  return %2 : !x
}

// A scale that is an input, one for each position, a convolution that is
// subtracted, and one that has another use.
// CHECK-LABEL: @stays_in_the_epilogue
// CHECK:         %[[W:.*]] = fgraph.constant {{.*}} tensor<1x2x2xf32>
// CHECK-COUNT-4: fgraph.conv %arg0, %[[W]]
// CHECK-NOT:     fgraph.conv
func.func @stays_in_the_epilogue(%x: !x, %input: !c) -> (!x, !x, !x, !x, !x) {
  %w = fgraph.constant dense<[[[1.0, 2.0], [3.0, 4.0]]]> : !w
  %s = fgraph.constant dense<[2.0, 3.0]> : !c
  %along = fgraph.constant dense<2.0> : tensor<8x1xf32>
  %0 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (!x, !w) -> !x
  %1 = fgraph.mul %0, %input : (!x, !c) -> !x
  %2 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (!x, !w) -> !x
  %3 = fgraph.mul %2, %along : (!x, tensor<8x1xf32>) -> !x
  %4 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (!x, !w) -> !x
  %5 = fgraph.sub %s, %4 : (!c, !x) -> !x
  %6 = fgraph.mul %5, %s : (!x, !c) -> !x
  %7 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (!x, !w) -> !x
  %8 = fgraph.mul %7, %s : (!x, !c) -> !x
  return %1, %3, %6, %7, %8 : !x, !x, !x, !x, !x
}

// CHECK-LABEL: @tokens_to_image_and_back
// CHECK-NOT: fgraph.transpose
// CHECK: fgraph.conv %{{[0-9]+}}, %arg1
// CHECK-NOT: fgraph.transpose
// CHECK: return
func.func @tokens_to_image_and_back(%x: !x, %w: tensor<1x1x2x2xf32>) -> !x {
  %0 = fgraph.transpose %x [0, 2, 1] : !x -> !first
  %1 = fgraph.reshape %0 [1, 2, 2, 4] : !first -> tensor<1x2x2x4xf32>
  %2 = fgraph.conv %1 channels_first, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0]
      : (tensor<1x2x2x4xf32>, tensor<1x1x2x2xf32>) -> tensor<1x2x4x2xf32>
  %3 = fgraph.transpose %2 [0, 3, 1, 2] : tensor<1x2x4x2xf32> -> tensor<1x2x2x4xf32>
  %4 = fgraph.reshape %3 [1, 2, 8] : tensor<1x2x2x4xf32> -> !first
  %5 = fgraph.transpose %4 [0, 2, 1] : !first -> !x
  return %5 : !x
}

// CHECK-LABEL: @reshape_that_mixes_channels
// CHECK: fgraph.conv
// CHECK-NEXT: fgraph.transpose
// CHECK-NEXT: fgraph.reshape
func.func @reshape_that_mixes_channels(%x: !first, %w: !w) -> tensor<1x4x4xf32> {
  %0 = fgraph.conv %x channels_first, %w strides [1] dilations [1] pads [0, 0] : (!first, !w) -> !x
  %1 = fgraph.transpose %0 [0, 2, 1] : !x -> !first
  %2 = fgraph.reshape %1 [1, 4, 4] : !first -> tensor<1x4x4xf32>
  return %2 : tensor<1x4x4xf32>
}
