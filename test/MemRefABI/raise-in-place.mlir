// RUN: fuse-opt %s --fuse-raise-in-place | FileCheck %s

func.func private @declared(tensor<4xf32>)

// Movement is raised where it meets arithmetic, before or after it.
// CHECK-LABEL: @around_arithmetic
// CHECK-NEXT: fgraph.slice
// CHECK-NEXT: fgraph.tanh
// CHECK-NEXT: fgraph.reshape
func.func @around_arithmetic(%x: tensor<8xf32>) -> tensor<2x2xf32> {
  %part = tensor.extract_slice %x[2] [4] [1] : tensor<8xf32> to tensor<4xf32>
  %y = math.tanh %part : tensor<4xf32>
  %square = tensor.expand_shape %y [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  return %square : tensor<2x2xf32>
}

// CHECK-LABEL: @movement_alone
// CHECK-NEXT: tensor.extract_slice
func.func @movement_alone(%x: tensor<8xf32>) -> tensor<4xf32> {
  %part = tensor.extract_slice %x[2] [4] [1] : tensor<8xf32> to tensor<4xf32>
  return %part : tensor<4xf32>
}

// CHECK-LABEL: @computed_offset
// CHECK-NEXT: tensor.extract_slice
// CHECK-NEXT: fgraph.tanh
// CHECK-NEXT: tensor.insert_slice
func.func @computed_offset(%x: tensor<8xf32>, %i: index) -> tensor<8xf32> {
  %part = tensor.extract_slice %x[%i] [4] [1] : tensor<8xf32> to tensor<4xf32>
  %y = math.tanh %part : tensor<4xf32>
  %all = tensor.insert_slice %y into %x[%i] [4] [1] : tensor<4xf32> into tensor<8xf32>
  return %all : tensor<8xf32>
}

// CHECK-LABEL: @scalar
// CHECK: %[[HELD:.*]] = tensor.from_elements %arg1 : tensor<f32>
// CHECK: fgraph.broadcast %[[HELD]]
// CHECK: fgraph.mul
func.func @scalar(%x: tensor<4xf32>, %s: f32) -> tensor<4xf32> {
  %all = tensor.splat %s : tensor<4xf32>
  %y = arith.mulf %x, %all : tensor<4xf32>
  return %y : tensor<4xf32>
}

// An op that is not raised keeps its scalar.
// CHECK-LABEL: @not_raised
// CHECK-NEXT: linalg.map
// CHECK: math.copysign %{{.*}}, %arg1
func.func @not_raised(%x: tensor<4xf80>, %s: f80, %t: f32) -> tensor<4xf80> {
  %y = linalg.map ins(%x : tensor<4xf80>) outs(%x : tensor<4xf80>) (%a: f80, %unused: f80) {
    %signed = math.copysign %a, %s : f80
    // CHECK: arith.extf %arg2
    %wide = arith.extf %t : f32 to f80
    %sum = arith.addf %signed, %wide : f80
    linalg.yield %sum : f80
  }
  return %y : tensor<4xf80>
}

// CHECK-LABEL: @no_tensors
// CHECK-NEXT: arith.addi
func.func @no_tensors(%a: i32) {
  %unused = arith.addi %a, %a : i32
  return
}
