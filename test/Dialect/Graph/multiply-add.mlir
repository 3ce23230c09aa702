// Multiply-add.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s

// CHECK-LABEL: @product_first(
// CHECK-NEXT: fgraph.fma %arg0, %arg1, %arg2
// CHECK-NEXT: return
func.func @product_first(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>, %c: tensor<8xf32>) -> tensor<4x8xf32> {
  %p = fgraph.mul %a, %b : tensor<4x8xf32>
  %y = fgraph.add %p, %c : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @swapped_operands(
// CHECK-NEXT: fgraph.fma %arg0, %arg1, %arg2
// CHECK-NEXT: return
func.func @swapped_operands(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>, %c: tensor<8xf32>) -> tensor<4x8xf32> {
  %p = fgraph.mul %a, %b : tensor<4x8xf32>
  %y = fgraph.add %c, %p : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @shared_product(
// CHECK-NEXT: fgraph.mul
// CHECK-NEXT: fgraph.add
func.func @shared_product(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>, %c: tensor<8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %p = fgraph.mul %a, %b : tensor<4x8xf32>
  %y = fgraph.add %p, %c : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y, %p : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @one_of_two_products_shared(
// CHECK-NEXT: %[[P:.+]] = fgraph.mul %arg0, %arg1
// CHECK-NEXT: fgraph.fma %arg0, %arg2, %[[P]]
func.func @one_of_two_products_shared(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>, %c: tensor<8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %p = fgraph.mul %a, %b : tensor<4x8xf32>
  %q = fgraph.mul %a, %c : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %p, %q : tensor<4x8xf32>
  return %y, %p : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @integers(
// CHECK-NEXT: fgraph.mul
// CHECK-NEXT: fgraph.add
func.func @integers(%a: tensor<4x8xi32>, %b: tensor<4x8xi32>, %c: tensor<8xi32>) -> tensor<4x8xi32> {
  %p = fgraph.mul %a, %b : tensor<4x8xi32>
  %y = fgraph.add %p, %c : (tensor<4x8xi32>, tensor<8xi32>) -> tensor<4x8xi32>
  return %y : tensor<4x8xi32>
}
