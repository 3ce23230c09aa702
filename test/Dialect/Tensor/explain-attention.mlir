// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-fuse-kernels -o %t --mlir-print-debuginfo
// RUN: fuse-opt %t --ftensor-explain-attention | FileCheck %s
// RUN: fuse-opt %t --ftensor-explain-attention --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=REMARK --implicit-check-not=Missed
// RUN: fuse-opt %s --fuse-graph-to-tensor --ftensor-explain-attention | FileCheck %s --check-prefix=UNFUSED

!t = tensor<2x6x6xf32>

func.func private @declaration(!t) -> !t

// UNFUSED: node = "fine", reason = "the rule Attend would apply, but has not been run"
func.func @attention(%q: !t, %k: !t, %v: !t) -> !t {
  %0 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %1 = fgraph.softmax %0 axis 2 : !t loc("fine")
  %2 = fgraph.matmul %1, %v : (!t, !t) -> !t
  return %2 : !t
}

// CHECK: fuse.missed = [#fuse.miss<rule = "attention", node = "shared", reason = "the scores are also returned">,
// REMARK: [Missed] attention {{.*}}"the scores are also returned"
func.func @shared_scores(%q: !t, %k: !t, %v: !t) -> (!t, !t) {
  %0 = fgraph.matmul %q, %k : (!t, !t) -> !t
  %1 = fgraph.softmax %0 axis 2 : !t loc("shared")
  %2 = fgraph.matmul %1, %v : (!t, !t) -> !t
  return %2, %0 : !t, !t
}

// CHECK-SAME: #fuse.miss<rule = "attention", node = "one", reason = "the softmax is over a single element">]
// REMARK: [Missed] attention {{.*}}"the softmax is over a single element"
func.func @one_key(%q: !t, %k: tensor<2x6x1xf32>, %v: tensor<2x1x6xf32>) -> !t {
  %0 = fgraph.matmul %q, %k : (!t, tensor<2x6x1xf32>) -> tensor<2x6x1xf32>
  %1 = fgraph.softmax %0 axis 2 : tensor<2x6x1xf32> loc("one")
  %2 = fgraph.matmul %1, %v : (tensor<2x6x1xf32>, tensor<2x1x6xf32>) -> !t
  return %2 : !t
}

// A product makes the values, and none the scores.
func.func @given_scores(%scores: !t, %x: !t, %w: !t) -> !t {
  %v = fgraph.matmul %x, %w : (!t, !t) -> !t
  %0 = fgraph.softmax %scores axis 2 : !t
  %1 = fgraph.matmul %0, %v : (!t, !t) -> !t
  return %1 : !t
}
