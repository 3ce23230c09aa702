// RUN: fuse-opt %s --ftensor-copy-shared-results | FileCheck %s

// CHECK-LABEL: @shared(
// CHECK: %[[SUM:.*]] = fgraph.add
// CHECK-COUNT-3: ftensor.kernel map loops [6]
// CHECK-NOT: ftensor.kernel
// CHECK: return %{{[0-9]+}}, %{{[0-9]+}}, %[[SUM]], %{{[0-9]+}}
!t = tensor<2x3xf32>
func.func @shared(%x: !t) -> (!t, !t, !t, !t) {
  %one = fgraph.constant dense<1.0> : !t
  %sum = fgraph.add %x, %one : (!t, !t) -> !t
  return %x, %one, %sum, %sum : !t, !t, !t, !t
}

// CHECK-LABEL: @branches(
// CHECK:      %[[RESULT:.*]] = scf.if
// CHECK-NEXT:   %[[SUM:.*]] = fgraph.add
// CHECK-NEXT:   scf.yield %[[SUM]]
// CHECK-NEXT: } else {
// CHECK:        ftensor.kernel map loops [6]
// CHECK-NOT:  ftensor.kernel
// CHECK:      return %[[RESULT]]
func.func @branches(%flag: i1, %x: !t) -> !t {
  %outer = fgraph.mul %x, %x : (!t, !t) -> !t
  %y = scf.if %flag -> !t {
    %sum = fgraph.add %outer, %x : (!t, !t) -> !t
    scf.yield %sum : !t
  } else {
    scf.yield %outer : !t
  }
  return %y : !t
}

// CHECK-LABEL: @not_an_entry(
// CHECK-NEXT: return %arg0
func.func private @not_an_entry(%x: !t) -> !t {
  return %x : !t
}
