// RUN: fuse-opt %s --fuse-graph-to-tensor | FileCheck %s

!t = tensor<?x8xf32>
!row = tensor<?x1xf32>

// CHECK-LABEL: func @one_kernel
// CHECK-NOT:     ftensor.kernel
// CHECK:         ftensor.kernel softmax
// CHECK:           epilogue(%{{.*}}: f32, %[[LOG:.*]]: f32)
// CHECK-NEXT:        ftensor.yield %[[LOG]]
// CHECK-NOT:     ftensor.kernel
func.func @one_kernel(%x: !t) -> !t {
  %max = fgraph.reduce_max %x axes [1] keep_dims : !t -> !row
  %shifted = fgraph.sub %x, %max : (!t, !row) -> !t
  %powers = fgraph.exp %shifted : !t
  %sum = fgraph.sum %powers axes [1] keep_dims : !t -> !row
  %log = fgraph.log %sum : !row
  %y = fgraph.sub %shifted, %log : (!t, !row) -> !t
  return %y : !t
}

// The sizes of another dialect's result are unknown, so the ops stay as they are.
// CHECK-LABEL: func @unknown_size
// CHECK-NOT:     softmax
// CHECK:         fgraph.log
// CHECK-NOT:     softmax
func.func private @make() -> !t
func.func @unknown_size() -> !t {
  %x = call @make() : () -> !t
  %max = fgraph.reduce_max %x axes [1] keep_dims : !t -> !row
  %shifted = fgraph.sub %x, %max : (!t, !row) -> !t
  %powers = fgraph.exp %shifted : !t
  %sum = fgraph.sum %powers axes [1] keep_dims : !t -> !row
  %log = fgraph.log %sum : !row
  %y = fgraph.sub %shifted, %log : (!t, !row) -> !t
  return %y : !t
}
