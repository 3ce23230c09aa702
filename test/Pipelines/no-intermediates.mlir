// Each function is one launch with an empty workspace, and nothing allocates or copies.
// RUN: fuse-opt %s --fuse-transformer-pipeline='offload=none stop-after=bufferize' \
// RUN:   | FileCheck %s --implicit-check-not='memref.alloc(' --implicit-check-not=memref.copy --implicit-check-not=linalg.copy --implicit-check-not=fexec.launch
// RUN: fuse-opt %s --fuse-transformer-pipeline=offload=none | FileCheck %s --check-prefix=LLVM --implicit-check-not=malloc

!x = tensor<128x64xf32>
!column = tensor<128x1xf32>
!row = tensor<64xf32>
!scalar = tensor<f32>

// CHECK-LABEL: func @layer_norm(
// CHECK: fexec.workspace %c0 scratch %c0
// CHECK: fexec.launch @layer_norm
// LLVM: llvm.func @fuse_layer_norm_run(
func.func @layer_norm(%x: !x, %scale: !row, %shift: !row) -> !x {
  %epsilon = fgraph.constant dense<1.0e-5> : !scalar
  %mean = fgraph.mean %x axes [1] keep_dims : !x -> !column
  %centred = fgraph.sub %x, %mean : (!x, !column) -> !x
  %squares = fgraph.mul %centred, %centred : !x
  %variance = fgraph.mean %squares axes [1] keep_dims : !x -> !column
  %padded = fgraph.add %variance, %epsilon : (!column, !scalar) -> !column
  %deviation = fgraph.sqrt %padded : !column
  %unit = fgraph.div %centred, %deviation : (!x, !column) -> !x
  %scaled = fgraph.mul %unit, %scale : (!x, !row) -> !x
  %y = fgraph.add %scaled, %shift : (!x, !row) -> !x
  return %y : !x
}

// CHECK-LABEL: func @dense_gelu(
// CHECK: fexec.workspace %c0 scratch %c0
// CHECK: fexec.launch @dense
func.func @dense_gelu(%x: tensor<128x2xf32>, %bias: tensor<4xf32>) -> tensor<8x16x4xf32> {
  %w = fgraph.constant dense<[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]> : tensor<2x4xf32>
  %0 = fgraph.dense %x, %w : (tensor<128x2xf32>, tensor<2x4xf32>) -> tensor<128x4xf32>
  %1 = fgraph.reshape %0 [8, 16, 4] : tensor<128x4xf32> -> tensor<8x16x4xf32>
  %2 = fgraph.add %1, %bias : (tensor<8x16x4xf32>, tensor<4xf32>) -> tensor<8x16x4xf32>
  %3 = fgraph.gelu %2 : tensor<8x16x4xf32>
  return %3 : tensor<8x16x4xf32>
}
// CHECK: func @dense_gelu_prepare(
// CHECK: fexec.launch @pack

// CHECK-LABEL: func @multiply_add(
// CHECK: fexec.workspace %c0 scratch %c0
// CHECK: fexec.launch @elementwise
func.func @multiply_add(%x: !x, %y: !x) -> !x {
  %0 = fgraph.mul %x, %y : !x
  %1 = fgraph.add %0, %y : !x
  return %1 : !x
}

// The scores of a 2048 by 2048 attention are not in the workspace.
// CHECK-LABEL: func @attention(
// CHECK: fexec.workspace %c0 scratch %c{{[0-9]?[0-9]?[0-9]?[0-9]?[0-9]}} :
// CHECK: fexec.launch @attention
!long = tensor<2x2048x64xf32>
!keys = tensor<2x64x2048xf32>
!scores = tensor<2x2048x2048xf32>
func.func @attention(%q: !long, %k: !keys, %v: !long) -> !long {
  %0 = fgraph.matmul %q, %k : (!long, !keys) -> !scores
  %1 = fgraph.softmax %0 axis 2 : !scores
  %2 = fgraph.matmul %1, %v : (!scores, !long) -> !long
  return %2 : !long
}
