// RUN: fuse-opt %s --fuse-run-on-graph='passes=func.func(cse)' | FileCheck %s

// CHECK-LABEL: @graph
// CHECK-NEXT:  return
func.func @graph(%x: tensor<4xf32>) -> tensor<4xf32> {
  %unused = arith.constant 0 : index
  return %x : tensor<4xf32>
}

// CHECK-LABEL: @scalar
// CHECK-NEXT:  arith.constant
func.func @scalar(%x: f32) -> f32 {
  %unused = arith.constant 0 : index
  return %x : f32
}
