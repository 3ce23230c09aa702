// RUN: fuse-opt %s --fgraph-drop-excess-precision | FileCheck %s
// RUN: fuse-opt %s --fgraph-drop-excess-precision --fgraph-drop-excess-precision | FileCheck %s

!h = tensor<4x4xf16>
!b = tensor<4x4xbf16>
!f = tensor<4x4xf32>
!mask = tensor<4x4xi1>

// The steps end at a product, whose factors stay as they are.
// CHECK-LABEL: @steps_before_a_jump(
// CHECK-NEXT: %[[A:.*]] = fgraph.exp
// CHECK-NEXT: %[[B:.*]] = fgraph.dense %[[A]]
// CHECK-NEXT: %[[C:.*]] = fgraph.round_to_type %[[B]]
// CHECK-NEXT: %[[D:.*]] = fgraph.mul %[[C]], %arg0
// CHECK-NEXT: %[[E:.*]] = fgraph.round_to_type %[[D]]
// CHECK-NEXT: %[[F:.*]] = fgraph.add %[[E]], %arg0
// CHECK-NEXT: %[[G:.*]] = fgraph.round_to_type %[[F]]
// CHECK-NEXT: %[[H:.*]] = fgraph.transpose %[[G]]
// CHECK-NEXT: %[[I:.*]] = fgraph.relu %[[H]]
// CHECK-NEXT: fgraph.compare lt %arg0, %[[I]]
func.func @steps_before_a_jump(%x: !h) -> !mask {
  %0 = fgraph.exp %x : !h
  %1 = fgraph.dense %0, %x : (!h, !h) -> !h
  %2 = fgraph.fma %1, %x, %x : !h
  %3 = fgraph.transpose %2 [1, 0] : !h -> !h
  %4 = fgraph.relu %3 : !h
  %5 = fgraph.compare lt %x, %4 : (!h, !h) -> !mask
  return %5 : !mask
}

// CHECK-LABEL: @several_users(
// CHECK-NEXT: %[[A:.*]] = fgraph.exp
// CHECK-NEXT: %[[B:.*]] = fgraph.fma %[[A]]
// CHECK-NEXT: %[[C:.*]] = fgraph.round_to_type %[[B]]
// CHECK-NEXT: %[[D:.*]] = fgraph.neg %[[C]]
// CHECK-NEXT: %[[E:.*]] = fgraph.tanh %[[D]]
// CHECK-NEXT: return %[[D]], %[[E]]
func.func @several_users(%x: !b) -> (!b, !b) {
  %0 = fgraph.exp %x : !b
  %1 = fgraph.fma %0, %x, %x : !b
  %2 = fgraph.neg %1 : !b
  %3 = fgraph.tanh %2 : !b
  return %2, %3 : !b, !b
}

// CHECK-LABEL: @only_the_exponent_jumps(
// CHECK-NEXT: %[[BASE:.*]] = fgraph.exp
// CHECK-NEXT: fgraph.log
// CHECK-NEXT: %[[EXPONENT:.*]] = fgraph.round_to_type
// CHECK-NEXT: fgraph.pow %[[BASE]], %[[EXPONENT]]
func.func @only_the_exponent_jumps(%x: !h) -> !h {
  %0 = fgraph.exp %x : !h
  %1 = fgraph.log %x : !h
  %2 = fgraph.pow %0, %1 : !h
  return %2 : !h
}

// CHECK-LABEL: @nothing_to_round(
// CHECK-NOT: round_to_type
func.func @nothing_to_round(%x: !h, %y: !f) -> (!h, !f, !h) {
  %0 = fgraph.exp %x : !h
  %smooth = fgraph.mul %0, %0 : !h
  %1 = fgraph.exp %y : !f
  %wide = fgraph.floor %1 : !f
  %2 = fgraph.cast %y : !f -> !h
  %rounded = fgraph.floor %2 : !h
  return %smooth, %wide, %rounded : !h, !f, !h
}
