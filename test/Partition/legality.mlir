// What oneDNN cannot run stays generated, with the reason.
// REQUIRES: onednn
// RUN: fuse-opt --fuse-transformer-pipeline='stop-after=partition offload=all' %s | FileCheck %s --implicit-check-not=fuse.backend

// CHECK-LABEL: func @half
// CHECK: fuse.reason = "the element type is f16, which does not go to oneDNN here"
func.func @half(%x: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %0 = fgraph.dense %x, %x : (tensor<4x4xf16>, tensor<4x4xf16>) -> tensor<4x4xf16>
  return %0 : tensor<4x4xf16>
}

// CHECK-LABEL: func @rms
// CHECK: fuse.reason = "oneDNN 2.6 has no RMS norm"
func.func @rms(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = fgraph.rms_norm %x axis 1 epsilon 1.0e-5 : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: func @transposed_norm
// CHECK: fuse.reason = "oneDNN normalizes only the last axis"
func.func @transposed_norm(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %empty = tensor.empty() : tensor<4x8xf32>
  %0 = ftensor.kernel layer_norm loops [4, 8] over [0] epsilon 1.0e-5
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%normed: f32) { ftensor.yield %normed : f32 }
    outs(%empty[d0, d1] : tensor<4x8xf32>)
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: func @huge_epsilon
// CHECK: fuse.reason = "the epsilon is INF"
func.func @huge_epsilon(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = fgraph.layer_norm %x axis 1 epsilon 1.0e300 : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: func @empty_depth
// CHECK: fuse.reason = "a dimension has size 0"
func.func @empty_depth(%x: tensor<4x0xf32>, %w: tensor<0x3xf32>) -> tensor<4x3xf32> {
  %0 = fgraph.dense %x, %w : (tensor<4x0xf32>, tensor<0x3xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// CHECK-LABEL: func @dynamic_depth
// CHECK: fuse.reason = "the depth may be 0 at run time"
func.func @dynamic_depth(%x: tensor<4x?xf32>, %w: tensor<?x3xf32>) -> tensor<4x3xf32> {
  %0 = fgraph.dense %x, %w : (tensor<4x?xf32>, tensor<?x3xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}
