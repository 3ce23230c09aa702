// REQUIRES: x86
// RUN: fuse-opt %s --fuse-transformer-pipeline='cpu=x86-64-v3 offload=none stop-after=linalg' | fuse-opt --fuse-choose-tiles | FileCheck %s -DWIDTH=16 -DDEPTH=512
// RUN: fuse-opt %s --fuse-transformer-pipeline='cpu=x86-64-v4 offload=none stop-after=linalg' | fuse-opt --fuse-choose-tiles | FileCheck %s -DWIDTH=64 -DDEPTH=128

// CHECK-LABEL: func private @dense(
// CHECK: linalg.contract {{.*}}from = 5, levels = [<loops [0, 0, 1]>], vector = [6, [[WIDTH]], 1]
// CHECK: linalg.generic {{.*}}from = 0, levels = [<tasks [252, [[WIDTH]]]>, <peeled [0, [[WIDTH]]]>, <peeled [6, 0]>
func.func @wide(%x: tensor<1000x64xf32>, %w: tensor<64x128xf32>) -> tensor<1000x128xf32> {
  %0 = fgraph.dense %x, %w : (tensor<1000x64xf32>, tensor<64x128xf32>) -> tensor<1000x128xf32>
  return %0 : tensor<1000x128xf32>
}

// A panel that outgrows the cache is taken in blocks of depth.
// CHECK-LABEL: func private @dense_0(
// CHECK: linalg.contract {{.*}}from = 2, levels = [<loops [0, 0, {{[0-9]+}}]>, <peeled [6, 0, 0]>
func.func @deep(%x: tensor<64x32768xf32>, %w: tensor<32768x128xf32>) -> tensor<64x128xf32> {
  %0 = fgraph.dense %x, %w : (tensor<64x32768xf32>, tensor<32768x128xf32>) -> tensor<64x128xf32>
  return %0 : tensor<64x128xf32>
}

// Weights that no task copies get shorter blocks of rows, equal if possible.
// CHECK-LABEL: func private @dense_1(
// CHECK: linalg.generic {{.*}}levels = [<tasks [125, [[WIDTH]]]>
func.func @tall(%x: tensor<1000x64xf32>) -> tensor<1000x128xf32> {
  %w = fgraph.constant dense_resource<shallow> : tensor<64x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<1000x64xf32>, tensor<64x128xf32>) -> tensor<1000x128xf32>
  return %0 : tensor<1000x128xf32>
}

// A few rows take their weights 32 KB at a time.
// CHECK-LABEL: func private @dense_3(
// CHECK: linalg.contract {{.*}}levels = [<loops [0, 0, [[DEPTH]]]>, <peeled [4, 0, 0]>
func.func @few(%x: tensor<16x1024xf32>) -> tensor<16x128xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<1024x128xf32>
  %0 = fgraph.dense %x, %w : (tensor<16x1024xf32>, tensor<1024x128xf32>) -> tensor<16x128xf32>
  return %0 : tensor<16x128xf32>
}
