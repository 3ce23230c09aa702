// RUN: fuse-opt %s --fgraph-recompose | FileCheck %s

!bytes = tensor<2x?x?xui8>
!sums = tensor<2x?x?xi32>
!reals = tensor<2x?x?xf32>

// The scale comes first, and the probabilities have another user.
// CHECK-LABEL: @both_products
// CHECK: %[[SCORES:.+]] = fgraph.matmul {{.*}} -> tensor<2x?x?xf32>
// CHECK: %[[WHOLE:.+]] = fgraph.round %[[SCORES]]
// CHECK: %[[P:.+]] = fgraph.softmax %[[WHOLE]]
// CHECK: %[[RESULT:.+]] = fgraph.matmul {{.*}} -> tensor<2x?x?xf32>
// CHECK: return %[[RESULT]], %[[P]]
func.func @both_products(%q: tensor<2x?x258xui8>, %k: tensor<2x258x?xui8>, %v: !bytes) -> (!reals, !reals) {
  %steps = fgraph.constant dense<256.0> : tensor<f32>
  %0 = fgraph.cast %q : tensor<2x?x258xui8> -> tensor<2x?x258xi32>
  %1 = fgraph.cast %k : tensor<2x258x?xui8> -> tensor<2x258x?xi32>
  %2 = fgraph.matmul %0, %1 : (tensor<2x?x258xi32>, tensor<2x258x?xi32>) -> !sums
  %3 = fgraph.cast %2 : !sums -> !reals
  %p = fgraph.softmax %3 axis 2 : !reals
  %4 = fgraph.mul %steps, %p : (tensor<f32>, !reals) -> !reals
  %5 = fgraph.round %4 : !reals
  %6 = fgraph.cast %5 : !reals -> !bytes
  %7 = fgraph.cast %6 : !bytes -> !sums
  %8 = fgraph.cast %v : !bytes -> !sums
  %9 = fgraph.matmul %7, %8 : (!sums, !sums) -> !sums
  %10 = fgraph.cast %9 : !sums -> !reals
  return %10, %p : !reals, !reals
}

// 259 terms of 255 * 255 pass 2^24.
// CHECK-LABEL: @deep_heads
// CHECK: fgraph.matmul {{.*}} -> tensor<2x?x?xi32>
func.func @deep_heads(%q: tensor<2x?x259xui8>, %k: tensor<2x259x?xui8>, %v: !reals) -> !reals {
  %0 = fgraph.cast %q : tensor<2x?x259xui8> -> tensor<2x?x259xi32>
  %1 = fgraph.cast %k : tensor<2x259x?xui8> -> tensor<2x259x?xi32>
  %2 = fgraph.matmul %0, %1 : (tensor<2x?x259xi32>, tensor<2x259x?xi32>) -> !sums
  %3 = fgraph.cast %2 : !sums -> !reals
  %p = fgraph.softmax %3 axis 2 : !reals
  %4 = fgraph.matmul %p, %v : (!reals, !reals) -> !reals
  return %4 : !reals
}

// CHECK-LABEL: @sums_with_another_user
// CHECK: fgraph.matmul {{.*}} -> tensor<2x?x?xi32>
// CHECK-NEXT: fgraph.cast
// CHECK-NEXT: fgraph.softmax
func.func @sums_with_another_user(%q: tensor<2x?x8xui8>, %k: tensor<2x8x?xui8>, %v: !reals) -> (!reals, !sums) {
  %0 = fgraph.cast %q : tensor<2x?x8xui8> -> tensor<2x?x8xi32>
  %1 = fgraph.cast %k : tensor<2x8x?xui8> -> tensor<2x8x?xi32>
  %2 = fgraph.matmul %0, %1 : (tensor<2x?x8xi32>, tensor<2x8x?xi32>) -> !sums
  %3 = fgraph.cast %2 : !sums -> !reals
  %p = fgraph.softmax %3 axis 2 : !reals
  %4 = fgraph.matmul %p, %v : (!reals, !reals) -> !reals
  return %4, %2 : !reals, !sums
}

// A row's sum has no bound if the steps are too fine, if each weight has an
// offset, or if the softmax is along the columns.
// CHECK-LABEL: @unbounded_rows
// CHECK-COUNT-3: fgraph.matmul {{.*}} -> tensor<2x?x?xi32>
func.func @unbounded_rows(%scores: !reals, %v: !bytes) -> (!reals, !reals, !reals) {
  %fine = fgraph.constant dense<1.0e5> : tensor<f32>
  %one = fgraph.constant dense<1.0> : tensor<f32>
  %values = fgraph.cast %v : !bytes -> !sums
  %p = fgraph.softmax %scores axis 2 : !reals

  %0 = fgraph.mul %p, %fine : (!reals, tensor<f32>) -> !reals
  %1 = fgraph.round %0 : !reals
  %2 = fgraph.cast %1 : !reals -> !sums
  %3 = fgraph.matmul %2, %values : (!sums, !sums) -> !sums
  %4 = fgraph.cast %3 : !sums -> !reals

  %5 = fgraph.round %p : !reals
  %6 = fgraph.add %5, %one : (!reals, tensor<f32>) -> !reals
  %7 = fgraph.cast %6 : !reals -> !sums
  %8 = fgraph.matmul %7, %values : (!sums, !sums) -> !sums
  %9 = fgraph.cast %8 : !sums -> !reals

  %10 = fgraph.softmax %scores axis 1 : !reals
  %11 = fgraph.round %10 : !reals
  %12 = fgraph.cast %11 : !reals -> !sums
  %13 = fgraph.matmul %12, %values : (!sums, !sums) -> !sums
  %14 = fgraph.cast %13 : !sums -> !reals
  return %4, %9, %14 : !reals, !reals, !reals
}
