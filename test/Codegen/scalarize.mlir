// RUN: fuse-opt %s --fuse-scalarize | FileCheck %s

#scalar = #ftensor.schedule<from = 1, levels = []>

// The loop carries a number instead of a tensor of one.
// CHECK-LABEL: @sum(
// CHECK: scf.for %[[I:.*]] = {{.*}} iter_args(%[[SUM:.*]] = %{{.*}}) -> (f32)
// CHECK-NEXT: %[[TERM:.*]] = tensor.extract %arg0[%[[I]]]
// CHECK-NEXT: arith.addf %[[TERM]], %[[SUM]]
func.func @sum(%x: tensor<8xf32>, %start: tensor<1xf32>) -> tensor<1xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %0 = scf.for %i = %c0 to %c8 step %c1 iter_args(%sum = %start) -> tensor<1xf32> {
    %term = tensor.extract_slice %x[%i] [1] [1] : tensor<8xf32> to tensor<1xf32>
    %next = linalg.add {ftensor.schedule = #scalar}
        ins(%term, %sum : tensor<1xf32>, tensor<1xf32>) outs(%sum : tensor<1xf32>) -> tensor<1xf32>
    scf.yield %next : tensor<1xf32>
  }
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @dot(
// CHECK-COUNT-2: arith.muli
// CHECK-NOT: ftensor.dot
func.func @dot(%a: i32, %b: i16, %sum: i32) -> i32 {
  %0 = ftensor.dot %a of i16, %b of ui8, %sum : i32, i16, i32
  return %0 : i32
}
