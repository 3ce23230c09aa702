// The queries of a last, partial task are padded in place, even if they have the shape of its sums.
// RUN: fuse-opt %s --fuse-transformer-pipeline='cpu=x86-64-v4 stop-after=bufferize' \
// RUN:   | FileCheck %s --implicit-check-not='memref<1x64x?xf32>'

!x = tensor<2x197x64xf32>
!keys = tensor<2x64x197xf32>
!scores = tensor<2x197x197xf32>

// CHECK: func private @attention
// CHECK: memref.subview {{.*}} to memref<1x64x?xf32, strided<[2048, 32, 1]
func.func @main(%q: !x, %k: !keys, %v: !x) -> !x {
  %0 = fgraph.matmul %q, %k : (!x, !keys) -> !scores
  %1 = fgraph.softmax %0 axis 2 : !scores
  %2 = fgraph.matmul %1, %v : (!scores, !x) -> !x
  return %2 : !x
}
