// RUN: fuse-opt %s --fuse-plan-memory | FileCheck %s --implicit-check-not=memref.alloc

!t = memref<100xf32>
func.func private @step(!t, !t, index, memref<?xi8>)

// Three intermediates in a chain need two slots, each rounded up to 448 bytes.
// CHECK-LABEL: func @chain(%arg0: memref<100xf32>) {
// CHECK: %[[OUT:.*]] = ftensor.output 0 [%c100]
// CHECK: %[[SPACE:.*]] = ftensor.workspace %c896 scratch %c64
// CHECK: %[[A:.*]] = memref.view %[[SPACE]][%c0]
// CHECK: %[[B:.*]] = memref.view %[[SPACE]][%c448]
// CHECK: %[[Y:.*]] = memref.view %[[OUT]][%c0]
// CHECK: launch @step(%arg0, %[[A]])
// CHECK: launch @step(%[[A]], %[[B]])
// CHECK: launch @step(%[[B]], %[[A]])
// CHECK: launch @step(%[[A]], %[[Y]])
func.func @chain(%x: !t) -> !t {
  %one = arith.constant 1 : index
  %some = arith.constant 64 : index
  %a = memref.alloc() : !t
  %b = memref.alloc() : !t
  %c = memref.alloc() : !t
  %y = memref.alloc() : !t
  ftensor.launch @step(%x, %a) tasks %one scratch %one flops %one bytes %one : !t, !t
  ftensor.launch @step(%a, %b) tasks %one scratch %some flops %one bytes %one : !t, !t
  ftensor.launch @step(%b, %c) tasks %one scratch %one flops %one bytes %one : !t, !t
  ftensor.launch @step(%c, %y) tasks %one scratch %one flops %one bytes %one : !t, !t
  return %y : !t
}
