// A check that fails says where and why, and ends the process.

// RUN: fuse-opt %s --pass-pipeline='builtin.module(fuse-transformer-pipeline{abi=memref},%lower_the_rest)' -o %t
// RUN: not --crash %run_main %t -e sizes 2>&1 | FileCheck %s --check-prefix=SIZES
// RUN: not --crash %run_main %t -e assertion 2>&1 | FileCheck %s --check-prefix=ASSERTION
// RUN: not --crash %run_main %t -e index 2>&1 | FileCheck %s --check-prefix=INDEX
// RUN: not --crash %run_main %t -e element 2>&1 | FileCheck %s --check-prefix=ELEMENT

!t = tensor<?xf32>

func.func @add(%a: !t, %b: !t) -> !t attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  // SIZES: error: in @add_graph_0 (failed-checks.mlir:[[# @LINE + 1]]:10): add {{.*}} needs dimension 0 of 'arg{{.}}' to
  %sum = fgraph.add %a, %b : !t
  %size = tensor.dim %sum, %c0 : !t
  %short = arith.cmpi slt, %size, %c3 : index
  // ASSERTION: error: in @add_graph_0 {{.*}}: the sum is too long
  cf.assert %short, "the sum is too long"
  return %sum : !t
}

func.func @look_up(%table: tensor<2xf32>, %at: tensor<1xi64>) -> tensor<1xf32> attributes {no_inline} {
  // INDEX: error: in @look_up_graph_0 {{.*}}out of
  %y = fgraph.gather %table, %at axis 0 : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

func.func @invert(%x: !t) -> !t attributes {no_inline} {
  %zero = arith.constant 0.0 : f32
  %inverse = linalg.map ins(%x : !t) outs(%x : !t) (%a: f32, %unused: f32) {
    %fine = arith.cmpf one, %a, %zero : f32
    // ELEMENT: error: in @invert_graph_0 {{.*}}: an element is 0
    cf.assert %fine, "an element is 0"
    %one = arith.constant 1.0 : f32
    %quotient = arith.divf %one, %a : f32
    linalg.yield %quotient : f32
  }
  return %inverse : !t
}

func.func @element() {
  %values = arith.constant dense<[1.0, 0.0]> : tensor<2xf32>
  %x = tensor.cast %values : tensor<2xf32> to !t
  %y = call @invert(%x) : (!t) -> !t
  return
}

func.func @sizes() {
  %one = arith.constant dense<1.0> : tensor<1xf32>
  %two = arith.constant dense<1.0> : tensor<2xf32>
  %a = tensor.cast %one : tensor<1xf32> to !t
  %b = tensor.cast %two : tensor<2xf32> to !t
  %y = call @add(%a, %b) : (!t, !t) -> !t
  return
}

func.func @assertion() {
  %three = arith.constant dense<1.0> : tensor<3xf32>
  %a = tensor.cast %three : tensor<3xf32> to !t
  %y = call @add(%a, %a) : (!t, !t) -> !t
  return
}

func.func @index() {
  %table = arith.constant dense<1.0> : tensor<2xf32>
  %at = arith.constant dense<7> : tensor<1xi64>
  %y = call @look_up(%table, %at) : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32>
  return
}
