// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels | fuse-opt | FileCheck %s

// CHECK-LABEL: @rotate_half
// CHECK:       ftensor.kernel concat loops [12, 64, 32, 32] over [1, 2, 3]
// CHECK-NEXT:    prologue(%[[HIGH:.+]] = %arg0[d0, d2 + 32] : {{.+}}, %[[LOW:.+]] = %arg0[d0, d3] :
// CHECK-NEXT:      %[[NEG:.+]] = fgraph.neg %[[HIGH]]
// CHECK-NEXT:      ftensor.yield %[[NEG]], %[[LOW]]
// CHECK:         epilogue(%{{.+}}: f32, %{{.+}} = %arg1[d1] :
// CHECK-NOT:   ftensor.kernel
func.func @rotate_half(%x: tensor<12x64xf32>, %sin: tensor<64xf32>) -> tensor<12x64xf32> {
  %low = fgraph.slice %x offsets [0, 0] sizes [12, 32] steps [1, 1] : tensor<12x64xf32> -> tensor<12x32xf32>
  %high = fgraph.slice %x offsets [0, 32] sizes [12, 32] steps [1, 1] : tensor<12x64xf32> -> tensor<12x32xf32>
  %0 = fgraph.neg %high : tensor<12x32xf32>
  %1 = fgraph.concat %0, %low axis 1 : (tensor<12x32xf32>, tensor<12x32xf32>) -> tensor<12x64xf32>
  %2 = fgraph.mul %sin, %1 : (tensor<64xf32>, tensor<12x64xf32>) -> tensor<12x64xf32>
  return %2 : tensor<12x64xf32>
}

// The axis and the parts split together, and keep their order.
// CHECK-LABEL: @split_axis
// CHECK:       ftensor.kernel concat loops [4, 8, 1, 3] over [0, 2, 3]
// CHECK-NEXT:    prologue(%{{.+}} = %{{.+}}[d1] : tensor<8xf32>, %{{.+}} = %arg1[d3, d1] :
// CHECK-NOT:   ftensor.kernel
func.func @split_axis(%a: tensor<1x8xf32>, %b: tensor<3x8xf32>, %bias: tensor<8xf32>) -> tensor<4x8xf32> {
  %0 = fgraph.concat %a, %b axis 0 : (tensor<1x8xf32>, tensor<3x8xf32>) -> tensor<4x8xf32>
  %1 = fgraph.add %0, %bias : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// Rows of 8 would straddle the parts.
// CHECK-LABEL: @straddled
// CHECK:       ftensor.kernel concat loops [32, 5, 27]
// CHECK:       ftensor.kernel map loops [4, 8]
func.func @straddled(%a: tensor<5xf32>, %b: tensor<27xf32>, %bias: tensor<8xf32>) -> tensor<4x8xf32> {
  %0 = fgraph.concat %a, %b axis 0 : (tensor<5xf32>, tensor<27xf32>) -> tensor<32xf32>
  %1 = fgraph.reshape %0 [4, 8] : tensor<32xf32> -> tensor<4x8xf32>
  %2 = fgraph.add %1, %bias : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}

// CHECK-LABEL: @shared_part
// CHECK:       %[[EXP:.+]] = ftensor.kernel map
// CHECK:       ftensor.kernel concat
// CHECK-NEXT:    prologue(%{{.+}} = %[[EXP]][d1]
func.func @shared_part(%a: tensor<5xf32>) -> (tensor<10xf32>, tensor<5xf32>) {
  %0 = fgraph.exp %a : tensor<5xf32>
  %1 = fgraph.concat %0, %a axis 0 : (tensor<5xf32>, tensor<5xf32>) -> tensor<10xf32>
  return %1, %0 : tensor<10xf32>, tensor<5xf32>
}

// CHECK-LABEL: @nine_parts
// CHECK:       ftensor.kernel concat
// CHECK:       ftensor.kernel map
!part = tensor<2xf32>
func.func @nine_parts(%a: !part) -> tensor<18xf32> {
  %0 = fgraph.concat %a, %a, %a, %a, %a, %a, %a, %a, %a axis 0
      : (!part, !part, !part, !part, !part, !part, !part, !part, !part) -> tensor<18xf32>
  %1 = fgraph.exp %0 : tensor<18xf32>
  return %1 : tensor<18xf32>
}

// CHECK-LABEL: @steps
// CHECK:       ftensor.kernel map loops [4, 5]
// CHECK-NEXT:    epilogue(%{{.+}} = %arg0[-d0 + 3, d1 * 2 + 1] : {{.+}}, %{{.+}} = %arg1[d0, d1] :
// CHECK-NEXT:      fgraph.exp
// CHECK-NEXT:      fgraph.mul
// CHECK-NOT:   ftensor.kernel
func.func @steps(%x: tensor<4x11xf32>, %y: tensor<4x5xf32>) -> tensor<4x5xf32> {
  %0 = fgraph.exp %x : tensor<4x11xf32>
  %1 = fgraph.slice %0 offsets [3, 1] sizes [4, 5] steps [-1, 2] : tensor<4x11xf32> -> tensor<4x5xf32>
  %2 = fgraph.mul %1, %y : tensor<4x5xf32>
  return %2 : tensor<4x5xf32>
}

// CHECK-LABEL: @run_time_offset
// CHECK:       ftensor.kernel map loops [4, 8] offsets [%arg1]
// CHECK-NEXT:    epilogue(%{{.+}} = %arg0[d0 + s0, d1] :
// CHECK-NEXT:      fgraph.neg
func.func @run_time_offset(%x: tensor<100x8xf32>, %start: index) -> tensor<4x8xf32> {
  %0 = fgraph.slice %x offsets [%start, 0] sizes [4, 8] steps [1, 1] : tensor<100x8xf32> -> tensor<4x8xf32>
  %1 = fgraph.neg %0 : tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// No product takes steps, nor is it narrowed to them.
// CHECK-LABEL: @steps_beside_products
// CHECK:       ftensor.kernel dense loops [4, 8, 8]
// CHECK:       ftensor.kernel map loops [4, 4]
// CHECK-NEXT:    [d0, d1 * 2]
// CHECK:       ftensor.kernel dense loops [4, 4, 4]
func.func @steps_beside_products(%x: tensor<4x8xf32>, %v: tensor<8x8xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = fgraph.dense %x, %v : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %1 = fgraph.slice %0 offsets [0, 0] sizes [4, 4] steps [1, 2] : tensor<4x8xf32> -> tensor<4x4xf32>
  %2 = fgraph.dense %1, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}
