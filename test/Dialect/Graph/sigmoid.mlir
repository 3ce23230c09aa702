// The logistic function and its gates.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s

// CHECK-LABEL: @written_out(
// CHECK-NEXT: fgraph.sigmoid %arg0
// CHECK-NEXT: return
func.func @written_out(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %n = fgraph.neg %x : tensor<4x8xf32>
  %e = fgraph.exp %n : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %c1, %e : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.div %c1, %a : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @silu(
// CHECK-NEXT: fgraph.silu %arg0
// CHECK-NEXT: return
func.func @silu(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.sigmoid %x : tensor<4x8xf32>
  %y = fgraph.mul %x, %s : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @silu_swapped(
// CHECK-NEXT: fgraph.silu %arg0
// CHECK-NEXT: return
func.func @silu_swapped(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.sigmoid %x : tensor<4x8xf32>
  %y = fgraph.mul %s, %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @silu_by_division(
// CHECK-NEXT: fgraph.silu %arg0
// CHECK-NEXT: return
func.func @silu_by_division(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %n = fgraph.neg %x : tensor<4x8xf32>
  %e = fgraph.exp %n : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %c1, %e : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.div %x, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @gated_unit(
// CHECK-NEXT: %[[S:.+]] = fgraph.silu %arg0
// CHECK-NEXT: fgraph.mul %[[S]], %arg1
// CHECK-NEXT: return
func.func @gated_unit(%x: tensor<4x8xf32>, %up: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.sigmoid %x : tensor<4x8xf32>
  %u = fgraph.mul %s, %up : tensor<4x8xf32>
  %y = fgraph.mul %x, %u : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @quick_gelu(
// CHECK-NEXT: %[[C:.+]] = fgraph.constant dense<1.750000e+00>
// CHECK-NEXT: %[[T:.+]] = fgraph.mul %arg0, %[[C]]
// CHECK-NEXT: %[[S:.+]] = fgraph.sigmoid %[[T]]
// CHECK-NEXT: fgraph.mul %arg0, %[[S]]
func.func @quick_gelu(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %cm1_75 = fgraph.constant dense<-1.75> : tensor<f32>
  %n = fgraph.mul %x, %cm1_75 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %e = fgraph.exp %n : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %e, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.div %x, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @gate_of_another_value(
// CHECK-NEXT: fgraph.sigmoid %arg1
// CHECK-NEXT: fgraph.mul
func.func @gate_of_another_value(%x: tensor<4x8xf32>, %z: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.sigmoid %z : tensor<4x8xf32>
  %y = fgraph.mul %x, %s : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @shared_gate(
// CHECK-NEXT: fgraph.sigmoid %arg0
// CHECK-NEXT: fgraph.mul
func.func @shared_gate(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %s = fgraph.sigmoid %x : tensor<4x8xf32>
  %y = fgraph.mul %x, %s : tensor<4x8xf32>
  return %y, %s : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @plus_two(
// CHECK-NOT: fgraph.sigmoid
// CHECK: return
func.func @plus_two(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %n = fgraph.neg %x : tensor<4x8xf32>
  %e = fgraph.exp %n : tensor<4x8xf32>
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %a = fgraph.add %e, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.reciprocal %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
