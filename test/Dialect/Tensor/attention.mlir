// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels | FileCheck %s --implicit-check-not=ftensor.kernel

!t = tensor<2x6x6xf32>
!mask = tensor<2x6x6xi1>

// CHECK-LABEL: @masked_and_guarded
// CHECK: ftensor.kernel guarded_attention loops [2, 6, 6, 6, 6] over [3, 4]
// CHECK-NEXT: prologue(%[[DOT:.*]]: f32,
// CHECK: fgraph.add %{{.*}}, %[[DOT]]
func.func @masked_and_guarded(%q: !t, %k: !t, %v: !t, %mask: tensor<6xf32>) -> !t {
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %0 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %1 = fgraph.add %mask, %0 : (tensor<6xf32>, !t) -> !t
  %2 = fgraph.softmax %1 axis 2 : !t
  %3 = fgraph.is_nan %2 : !t -> !mask
  %4 = fgraph.select %3, %zero, %2 : (!mask, tensor<f32>, !t) -> !t
  %5 = fgraph.matmul %4, %v : (!t, !t) -> !t
  return %5 : !t
}

// CHECK-LABEL: @swapped_factors
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6, 6] over [3, 4]
func.func @swapped_factors(%q: !t, %k: !t, %v: !t) -> !t {
  %0 = fgraph.matmul %k, %q : (!t, !t) -> !t
  %1 = fgraph.softmax %0 axis 1 : !t
  %2 = fgraph.matmul %v, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @softmax_over_the_queries
// CHECK: ftensor.kernel softmax
// CHECK: ftensor.kernel matmul
func.func @softmax_over_the_queries(%scores: !t, %v: !t) -> !t {
  %0 = fgraph.softmax %scores axis 1 : !t
  %1 = fgraph.matmul %0, %v : (!t, !t) -> !t
  return %1 : !t
}

// Any other function of the probability alone moves into the prologue.
// CHECK-LABEL: @guard_with_another_value
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6] over [3]
// CHECK-NEXT: prologue(%[[P:[^:]*]]: f32,
// CHECK: %[[WEIGHT:.*]] = fgraph.select %{{.*}}, %{{.*}}, %[[P]]
// CHECK: ftensor.yield %{{.*}}, %{{.*}}, %[[WEIGHT]] : f32, f32, f32
func.func @guard_with_another_value(%scores: !t, %v: !t) -> !t {
  %one = fgraph.constant dense<1.0> : tensor<f32>
  %0 = fgraph.softmax %scores axis 2 : !t
  %1 = fgraph.is_nan %0 : !t -> !mask
  %2 = fgraph.select %1, %one, %0 : (!mask, tensor<f32>, !t) -> !t
  %3 = fgraph.matmul %2, %v : (!t, !t) -> !t
  return %3 : !t
}

// CHECK-LABEL: @shared_probabilities
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6] over [3]
// CHECK: epilogue(%[[SUM:.+]]: f32, %[[PROBABILITY:.+]]: f32)
// CHECK-NEXT: ftensor.yield %[[SUM]], %[[PROBABILITY]]
// CHECK: outs(%{{.+}}[d0, d1, d2] : tensor<2x6x6xf32>, %{{.+}}[d0, d1, d3] : tensor<2x6x6xf32>)
func.func @shared_probabilities(%scores: !t, %v: !t) -> (!t, !t) {
  %0 = fgraph.softmax %scores axis 2 : !t
  %1 = fgraph.matmul %0, %v : (!t, !t) -> !t
  return %1, %0 : !t, !t
}

// CHECK-LABEL: @shared_scores
// CHECK: ftensor.kernel matmul
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6] over [3]
func.func @shared_scores(%q: !t, %k: !t, %v: !t) -> (!t, !t) {
  %0 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %1 = fgraph.softmax %0 axis 2 : !t
  %2 = fgraph.matmul %1, %v : (!t, !t) -> !t
  return %2, %0 : !t, !t
}

// CHECK-LABEL: @guard_of_whole_rows
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6, 6] over [3, 4]
// CHECK: fgraph.select
// CHECK: epilogue(%[[MEAN:.*]]: f32,
// CHECK: fgraph.sub %[[MEAN]], %[[MEAN]]
func.func @guard_of_whole_rows(%q: !t, %k: !t, %v: !t, %empty: tensor<6x1xi1>) -> !t {
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %0 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %1 = fgraph.softmax %0 axis 2 : !t
  %2 = fgraph.select %empty, %zero, %1 : (tensor<6x1xi1>, tensor<f32>, !t) -> !t
  %3 = fgraph.matmul %2, %v : (!t, !t) -> !t
  return %3 : !t
}

// CHECK-LABEL: @guard_of_single_keys
// CHECK: ftensor.kernel softmax
// CHECK: ftensor.kernel matmul
func.func @guard_of_single_keys(%scores: !t, %v: !t, %dropped: tensor<6xi1>) -> !t {
  %zero = fgraph.constant dense<0.0> : tensor<f32>
  %0 = fgraph.softmax %scores axis 2 : !t
  %1 = fgraph.select %dropped, %zero, %0 : (tensor<6xi1>, tensor<f32>, !t) -> !t
  %2 = fgraph.matmul %1, %v : (!t, !t) -> !t
  return %2 : !t
}

// The transpose would split the loop that the scores sum over, so it stays out.
// CHECK-LABEL: @shuffled_features
// CHECK: ftensor.kernel map
// CHECK: ftensor.kernel attention loops [2, 6, 6, 6, 6] over [3, 4]
func.func @shuffled_features(%x: tensor<2x6x3x2xf32>, %k: !t, %v: !t) -> !t {
  %0 = fgraph.transpose %x [0, 1, 3, 2] : tensor<2x6x3x2xf32> -> tensor<2x6x2x3xf32>
  %q = fgraph.reshape %0 [2, 6, 6] : tensor<2x6x2x3xf32> -> !t
  %1 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %2 = fgraph.softmax %1 axis 2 : !t
  %3 = fgraph.matmul %2, %v : (!t, !t) -> !t
  return %3 : !t
}
