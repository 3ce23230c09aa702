// Softmax, written out.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

// CHECK-LABEL: @division(
// CHECK-NEXT: fgraph.softmax %arg0 axis 1
// CHECK-NEXT: return
func.func @division(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %y = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @reciprocal(
// CHECK-NEXT: fgraph.softmax %arg0 axis 1
// CHECK-NEXT: return
func.func @reciprocal(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %r = fgraph.reciprocal %s : tensor<4x1xf32>
  %y = fgraph.mul %e, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @swapped_operands(
// CHECK-NEXT: fgraph.softmax %arg0 axis 1
// CHECK-NEXT: return
func.func @swapped_operands(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %r = fgraph.div %c1, %s : (tensor<f32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  %y = fgraph.mul %r, %e : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @first_axis(
// CHECK-NEXT: fgraph.softmax %arg0 axis 0
// CHECK-NEXT: return
func.func @first_axis(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.reduce_max %x axes [0] : tensor<4x8xf32> -> tensor<8xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [0] : tensor<4x8xf32> -> tensor<8xf32>
  %y = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @shared_sum(
// CHECK: %[[S:.+]] = fgraph.sum
// CHECK-NEXT: %[[Y:.+]] = fgraph.softmax %arg0 axis 1
// CHECK-NEXT: return %[[Y]], %[[S]]
func.func @shared_sum(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x1xf32>) {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %y = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y, %s : tensor<4x8xf32>, tensor<4x1xf32>
}

// CHECK-LABEL: @different_axes(
// CHECK-NOT: fgraph.softmax
// CHECK: return
// MISSED: loc("s"): [Missed] softmax {{.*}}"the sum is over axis 0, but the reduce_max is over axis 1"
func.func @different_axes(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<8x8xf32> -> tensor<8x1xf32>
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  %e = fgraph.exp %d : tensor<8x8xf32>
  %s = fgraph.sum %e axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32> loc("s")
  %y = fgraph.div %e, %s : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @without_keep_dims(
// CHECK-NOT: fgraph.softmax
// CHECK: return
// MISSED: loc("s"): [Missed] softmax {{.*}}"the sum is over axis 1 with keepdims 0, so it broadcasts along other axes"
func.func @without_keep_dims(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<8x8xf32> -> tensor<8x1xf32>
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  %e = fgraph.exp %d : tensor<8x8xf32>
  %s = fgraph.sum %e axes [1] : tensor<8x8xf32> -> tensor<8xf32> loc("s")
  %y = fgraph.div %e, %s : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @without_maximum(
// CHECK-NOT: fgraph.softmax
// CHECK: return
// MISSED: loc("e"): [Missed] softmax {{.*}}"the input's maximum is not subtracted first, so the result differs where exp overflows"
func.func @without_maximum(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %e = fgraph.exp %x : tensor<4x8xf32> loc("e")
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %y = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @cast_inside(
// CHECK-NOT: fgraph.softmax
// CHECK: return
// MISSED: loc("w"): [Missed] softmax {{.*}}"the element type changes half way"
func.func @cast_inside(%x: tensor<8xf16>) -> tensor<8xf32> {
  %m = fgraph.reduce_max %x axes [0] : tensor<8xf16> -> tensor<f16>
  %d = fgraph.sub %x, %m : (tensor<8xf16>, tensor<f16>) -> tensor<8xf16>
  %w = fgraph.cast %d : tensor<8xf16> -> tensor<8xf32> loc("w")
  %e = fgraph.exp %w : tensor<8xf32>
  %s = fgraph.sum %e axes [0] : tensor<8xf32> -> tensor<f32>
  %y = fgraph.div %e, %s : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
