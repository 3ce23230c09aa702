// Convolutions share a region, in which their channels stay last.
// REQUIRES: onednn
// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=partition offload=all' \
// RUN:   | FileCheck %s --check-prefix=REGION
// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=partition offload=all' \
// RUN:   | fuse-opt --fuse-lower-regions | fuse-opt | FileCheck %s --implicit-check-not=ftensor.kernel \
// RUN:     --implicit-check-not=ftensor.windows
// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=partition offload=auto' \
// RUN:   | FileCheck %s --check-prefix=AUTO --implicit-check-not=fuse.backend

// REGION:         call @onednn_region(
// REGION-NOT:     call
// REGION:         func private @onednn_region(
// REGION-COUNT-2:   ftensor.kernel conv

// CHECK: %[[FIRST:.*]] = dnnl.convolution {{.*}} bias({{.*}} strides [2, 1] dilations [1, 1] pads [1, 0] post_ops <elu0, abs>
// CHECK: dnnl.execute %[[FIRST]] src(%arg0
// CHECK: dnnl.layout [3, 3, 8, 2, 8] strides [384, 128, 16, 8, 1]
// CHECK: %[[SECOND:.*]] = dnnl.convolution {{.*}} strides [1, 1] dilations [2, 2] pads [2, 2]
// CHECK: dnnl.execute %[[SECOND]]

// AUTO-COUNT-2: fuse.reason = "only offload=all offers a convolution"
func.func @main(%x: tensor<2x9x8x4xf32>, %w: tensor<3x3x4x16xf32>, %bias: tensor<16xf32>,
                %grouped: tensor<3x3x8x16xf32>) -> tensor<2x5x6x16xf32> {
  %0 = fgraph.conv %x, %w strides [2, 1] dilations [1, 1] pads [1, 0, 1, 0]
      : (tensor<2x9x8x4xf32>, tensor<3x3x4x16xf32>) -> tensor<2x5x6x16xf32>
  %1 = fgraph.add %0, %bias : (tensor<2x5x6x16xf32>, tensor<16xf32>) -> tensor<2x5x6x16xf32>
  %2 = fgraph.relu %1 : tensor<2x5x6x16xf32>
  %3 = fgraph.conv %2, %grouped strides [1, 1] dilations [2, 2] pads [2, 2, 2, 2]
      : (tensor<2x5x6x16xf32>, tensor<3x3x8x16xf32>) -> tensor<2x5x6x16xf32>
  return %3 : tensor<2x5x6x16xf32>
}
