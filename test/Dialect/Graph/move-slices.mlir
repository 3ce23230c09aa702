// RUN: fuse-opt %s --fgraph-move-slices | FileCheck %s

// The residual is needed whole, and its two readers share one slice.
// CHECK-LABEL: func @shared
// CHECK: %[[WHOLE:.*]] = fgraph.dense {{.*}} -> tensor<6x8xf32>
// CHECK: %[[ROW:.*]] = fgraph.slice %[[WHOLE]] offsets [5, 0] sizes [1, 8]
// CHECK: %[[PRODUCT:.*]] = fgraph.dense %[[ROW]], {{.*}} -> tensor<1x8xf32>
// CHECK: %[[SUM:.*]] = fgraph.add %[[PRODUCT]], %[[ROW]]
// CHECK: return %[[SUM]], %[[WHOLE]]
func.func @shared(%x: tensor<6x8xf32>, %w: tensor<8x8xf32>) -> (tensor<1x8xf32>, tensor<6x8xf32>) {
  %0 = fgraph.dense %x, %w : (tensor<6x8xf32>, tensor<8x8xf32>) -> tensor<6x8xf32>
  %1 = fgraph.dense %0, %w : (tensor<6x8xf32>, tensor<8x8xf32>) -> tensor<6x8xf32>
  %2 = fgraph.add %1, %0 : (tensor<6x8xf32>, tensor<6x8xf32>) -> tensor<6x8xf32>
  %3 = fgraph.slice %2 offsets [5, 0] sizes [1, 8] steps [1, 1] : tensor<6x8xf32> -> tensor<1x8xf32>
  return %3, %0 : tensor<1x8xf32>, tensor<6x8xf32>
}

// The first token of each text, from rows that hold all texts.
// CHECK-LABEL: func @merged_rows
// CHECK: fgraph.reshape %arg0 [2, 6, 8]
// CHECK: fgraph.slice {{.*}} sizes [2, 1, 8]
// CHECK: fgraph.softmax {{.*}} : tensor<2x8xf32>
// CHECK-NOT: fgraph.gather
func.func @merged_rows(%x: tensor<12x8xf32>) -> tensor<2x8xf32> {
  %first = fgraph.constant dense<0> : tensor<i64>
  %0 = fgraph.softmax %x axis 1 : tensor<12x8xf32>
  %1 = fgraph.reshape %0 [2, 6, 8] : tensor<12x8xf32> -> tensor<2x6x8xf32>
  %2 = fgraph.gather %1, %first axis 1 : (tensor<2x6x8xf32>, tensor<i64>) -> tensor<2x8xf32>
  return %2 : tensor<2x8xf32>
}

// The softmax needs its whole axis, and keeps its epilogue.
// CHECK-LABEL: func @along_the_axis
// CHECK: fgraph.softmax %arg0
// CHECK-NEXT: fgraph.exp {{.*}} tensor<6x8xf32>
// CHECK-NEXT: fgraph.slice
func.func @along_the_axis(%x: tensor<6x8xf32>) -> tensor<6x1xf32> {
  %0 = fgraph.softmax %x axis 1 : tensor<6x8xf32>
  %1 = fgraph.exp %0 : tensor<6x8xf32>
  %2 = fgraph.slice %1 offsets [0, 2] sizes [6, 1] steps [1, 1] : tensor<6x8xf32> -> tensor<6x1xf32>
  return %2 : tensor<6x1xf32>
}

// Readers that disagree, and one that takes most rows, move nothing.
// CHECK-LABEL: func @no_gain
// CHECK-COUNT-2: fgraph.softmax %arg0
func.func @no_gain(%x: tensor<6x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xf32>, tensor<5x8xf32>) {
  %0 = fgraph.softmax %x axis 1 : tensor<6x8xf32>
  %1 = fgraph.softmax %x axis 1 : tensor<6x8xf32>
  %a = fgraph.slice %0 offsets [0, 0] sizes [1, 8] steps [1, 1] : tensor<6x8xf32> -> tensor<1x8xf32>
  %b = fgraph.slice %0 offsets [1, 0] sizes [1, 8] steps [1, 1] : tensor<6x8xf32> -> tensor<1x8xf32>
  %c = fgraph.slice %1 offsets [1, 0] sizes [5, 8] steps [1, 1] : tensor<6x8xf32> -> tensor<5x8xf32>
  return %a, %b, %c : tensor<1x8xf32>, tensor<1x8xf32>, tensor<5x8xf32>
}

// CHECK-LABEL: func @into_branches
// CHECK: scf.if %arg1 -> (tensor<1x8xf32>)
// CHECK-NEXT: fgraph.slice %arg0
// CHECK-NEXT: fgraph.softmax {{.*}} : tensor<1x8xf32>
// CHECK: else
// CHECK-NEXT: fgraph.slice %arg0
func.func @into_branches(%x: tensor<?x8xf32>, %flag: i1) -> tensor<1x8xf32> {
  %0 = scf.if %flag -> tensor<?x8xf32> {
    %1 = fgraph.softmax %x axis 1 : tensor<?x8xf32>
    scf.yield %1 : tensor<?x8xf32>
  } else {
    scf.yield %x : tensor<?x8xf32>
  }
  %2 = fgraph.slice %0 offsets [0, 0] sizes [1, 8] steps [1, 1] : tensor<?x8xf32> -> tensor<1x8xf32>
  return %2 : tensor<1x8xf32>
}

// A branch's slice need not fit in a call that takes the other branch.
// CHECK-LABEL: func @not_out_of_a_branch
// CHECK-NEXT: fgraph.softmax %arg0
func.func @not_out_of_a_branch(%x: tensor<?x8xf32>, %y: tensor<1x8xf32>, %flag: i1) -> tensor<1x8xf32> {
  %0 = fgraph.softmax %x axis 1 : tensor<?x8xf32>
  %1 = scf.if %flag -> tensor<1x8xf32> {
    %2 = fgraph.slice %0 offsets [3, 0] sizes [1, 8] steps [1, 1] : tensor<?x8xf32> -> tensor<1x8xf32>
    scf.yield %2 : tensor<1x8xf32>
  } else {
    scf.yield %y : tensor<1x8xf32>
  }
  return %1 : tensor<1x8xf32>
}
