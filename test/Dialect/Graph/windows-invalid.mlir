// RUN: fuse-opt %s --split-input-file --verify-diagnostics=only-expected

func.func @dynamic_channels(%x: tensor<1x8x?xf32>) {
  // expected-error @+1 {{static, positive number of channels (C1)}}
  %0 = fgraph.max_pool %x window [2] strides [1] dilations [1] pads [0, 0] : (tensor<1x8x?xf32>) -> tensor<1x7x?xf32>
  return
}

// -----

func.func @no_stride(%x: tensor<1x8x2xf32>) {
  // expected-error @+1 {{(C2)}}
  %0 = fgraph.mean_pool %x window [2] strides [0] dilations [1] pads [0, 0] : (tensor<1x8x2xf32>) -> tensor<1x7x2xf32>
  return
}

// -----

func.func @window_too_long(%x: tensor<1x8x2xf32>) {
  // expected-error @+1 {{no window fits spatial axis 0}}
  %0 = fgraph.max_pool %x window [4] strides [1] dilations [3] pads [1, 0] : (tensor<1x8x2xf32>) -> tensor<1x1x2xf32>
  return
}

// -----

func.func @groups(%x: tensor<1x8x4xf32>, %w: tensor<1x2x3xf32>) {
  // expected-error @+1 {{do not divide 4 channels into groups (C4)}}
  %0 = fgraph.conv %x, %w strides [1] dilations [1] pads [0, 0] : (tensor<1x8x4xf32>, tensor<1x2x3xf32>) -> tensor<1x8x3xf32>
  return
}

// -----

func.func @windows_in_memory(%x: tensor<1x8x2xf32>) -> tensor<1x7x2x2xf32> {
  // expected-error @+1 {{(4) is read by an op that needs it in memory}}
  %0 = ftensor.windows %x [1, 7, 2, 2] strides [1] dilations [1] pads [0] : tensor<1x8x2xf32> to tensor<1x7x2x2xf32>
  return %0 : tensor<1x7x2x2xf32>
}
