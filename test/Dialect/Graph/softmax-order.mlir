// Softmax goes where only the place of its largest entry is used, and only there.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

!row = tensor<8xf32>

// CHECK-LABEL: @arg_max(
// CHECK-DAG:  %[[FIRST:.*]] = fgraph.constant dense<0> : tensor<i64>
// CHECK-DAG:  %[[INFINITY:.*]] = fgraph.constant dense<0x7F800000>
// CHECK-NEXT: %[[AT:.*]] = fgraph.arg_max %arg0 axis 1
// CHECK-NEXT: %[[MAX:.*]] = fgraph.reduce_max %arg0 axes [1] :
// CHECK-NEXT: %[[OK:.*]] = fgraph.compare lt %[[MAX]], %[[INFINITY]]
// CHECK-NEXT: fgraph.select %[[OK]], %[[AT]], %[[FIRST]]
// CHECK-NEXT: return
func.func @arg_max(%x: tensor<4x8xf32>) -> tensor<4xi64> {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  %i = fgraph.arg_max %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  return %i : tensor<4xi64>
}

// CHECK-LABEL: @top_one(
// CHECK-NOT:  fgraph.softmax
// CHECK:      fgraph.top_k %arg0 axis 1 k 1
// CHECK-NEXT: fgraph.reduce_max %arg0 axes [1] keep_dims
func.func @top_one(%x: tensor<4x8xf32>) -> tensor<4x1xi64> {
  %p = fgraph.softmax %x axis 1 : tensor<4x8xf32>
  %values, %i = fgraph.top_k %p axis 1 k 1
      : tensor<4x8xf32> -> tensor<4x1xf32>, tensor<4x1xi64>
  return %i : tensor<4x1xi64>
}

// CHECK-LABEL: @ties_matter(
// CHECK-COUNT-5: fgraph.softmax
// MISSED: [Missed] softmax_order {{.*}}"top_k orders probabilities that may underflow, and so tie"
// MISSED: [Missed] softmax_order {{.*}}"top_k orders probabilities that may underflow, and so tie"
// MISSED: [Missed] softmax_order {{.*}}"arg_min orders probabilities that may underflow, and so tie"
// MISSED: [Missed] softmax_order {{.*}}"arg_max takes the last of equal probabilities"
// MISSED: [Missed] softmax_order {{.*}}"probabilities in f16 tie where the scores do not"
func.func @ties_matter(%a: !row, %b: !row, %c: !row, %d: !row, %e: tensor<8xf16>)
    -> (tensor<2xi64>, tensor<1xi64>, tensor<i64>, tensor<i64>, tensor<i64>) {
  %0 = fgraph.softmax %a axis 0 : !row
  %largest, %i = fgraph.top_k %0 axis 0 k 2 : !row -> tensor<2xf32>, tensor<2xi64>
  %1 = fgraph.softmax %b axis 0 : !row
  %least, %j = fgraph.top_k %1 axis 0 k 1 smallest : !row -> tensor<1xf32>, tensor<1xi64>
  %2 = fgraph.softmax %c axis 0 : !row
  %k = fgraph.arg_min %2 axis 0 : !row -> tensor<i64>
  %3 = fgraph.softmax %d axis 0 : !row
  %l = fgraph.arg_max %3 axis 0 last : !row -> tensor<i64>
  %4 = fgraph.softmax %e axis 0 : tensor<8xf16>
  %m = fgraph.arg_max %4 axis 0 : tensor<8xf16> -> tensor<i64>
  return %i, %j, %k, %l, %m : tensor<2xi64>, tensor<1xi64>, tensor<i64>, tensor<i64>, tensor<i64>
}

// CHECK-LABEL: @written_out_with_two_users(
// CHECK-NOT: fgraph.softmax
// CHECK-COUNT-2: fgraph.arg_max %arg0
func.func @written_out_with_two_users(%x: tensor<4x8xf32>) -> (tensor<4xi64>, tensor<4x1xi64>) {
  %m = fgraph.reduce_max %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %e = fgraph.exp %d : tensor<4x8xf32>
  %s = fgraph.sum %e axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %p = fgraph.div %e, %s : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %i = fgraph.arg_max %p axis 1 : tensor<4x8xf32> -> tensor<4xi64>
  %j = fgraph.arg_max %p axis 1 keep_dims : tensor<4x8xf32> -> tensor<4x1xi64>
  return %i, %j : tensor<4xi64>, tensor<4x1xi64>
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
