// Softmax goes where only its order is used, and only there.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

// CHECK-LABEL: @arg_max(
// CHECK-NEXT: fgraph.arg_max %arg0 axis 1
// CHECK-NEXT: return
func.func @arg_max(%x: tensor<4x8xf32>) -> tensor<4xi64> {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  %i = fgraph.arg_max %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  return %i : tensor<4xi64>
}

// CHECK-LABEL: @top_k_indices(
// CHECK-NEXT: fgraph.top_k %arg0 axis 1 k 3
// CHECK-NEXT: return
func.func @top_k_indices(%x: tensor<4x8xf32>) -> tensor<4x3xi64> {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  %values, %i = fgraph.top_k %p axis 1 k 3
      : tensor<4x8xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
  return %i : tensor<4x3xi64>
}

// CHECK-LABEL: @written_out_with_two_users(
// CHECK-NEXT: fgraph.arg_max %arg0
// CHECK-NEXT: fgraph.arg_min %arg0
// CHECK-NEXT: return
func.func @written_out_with_two_users(%x: tensor<4x8xf32>) -> (tensor<4xi64>, tensor<4xi64>) {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %p = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %i = fgraph.arg_max %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  %j = fgraph.arg_min %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  return %i, %j : tensor<4xi64>, tensor<4xi64>
}

// CHECK-LABEL: @other_axis(
// CHECK-NEXT: %[[P:.+]] = fgraph.softmax
// CHECK-NEXT: fgraph.arg_max %[[P]]
// MISSED: loc("i"): [Missed] softmax_order {{.*}}"arg_max is along axis 0, but softmax along axis 1"
func.func @other_axis(%x: tensor<8x8xf32>) -> tensor<8xi64> {
  %p = fgraph.softmax %x axis 1 : tensor<8x8xf32>
  %i = fgraph.arg_max %p axis 0 : tensor<8x8xf32> -> tensor<8xi64> loc("i")
  return %i : tensor<8xi64>
}

// CHECK-LABEL: @shared_probabilities(
// CHECK-NEXT: %[[P:.+]] = fgraph.softmax
// CHECK-NEXT: fgraph.arg_max %[[P]]
// MISSED: loc("p"): [Missed] softmax_order {{.*}}"the probabilities are also used by return"
func.func @shared_probabilities(%x: tensor<4x8xf32>) -> (tensor<4xi64>, tensor<4x8xf32>) {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32> loc("p")
  %i = fgraph.arg_max %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  return %i, %p : tensor<4xi64>, tensor<4x8xf32>
}

// CHECK-LABEL: @top_k_values(
// CHECK-NEXT: %[[P:.+]] = fgraph.softmax
// CHECK-NEXT: fgraph.top_k %[[P]]
// MISSED: [Missed] softmax_order {{.*}}"the values of top_k are used, not only its indices"
func.func @top_k_values(%x: tensor<4x8xf32>) -> (tensor<4x3xf32>, tensor<4x3xi64>) {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  %values, %i = fgraph.top_k %p axis 1 k 3
      : tensor<4x8xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
  return %values, %i : tensor<4x3xf32>, tensor<4x3xi64>
}
