// GELU in each association, and what only looks like it.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

// CHECK-LABEL: @pytorch(
// CHECK-NEXT: fgraph.gelu %arg0
// CHECK-NEXT: return
func.func @pytorch(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @swapped_operands(
// CHECK-NEXT: fgraph.gelu %arg0
// CHECK-NEXT: return
func.func @swapped_operands(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0_70710678 = fgraph.constant dense<0.70710678> : tensor<f32>
  %p = fgraph.mul %c0_70710678, %x : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %c1, %f : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %g = fgraph.mul %a, %x : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %c0_5, %g : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @input_halved(
// CHECK-NEXT: fgraph.gelu %arg0
// CHECK-NEXT: return
func.func @input_halved(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %h = fgraph.div %x, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %h, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @gate_halved(
// CHECK-NEXT: fgraph.gelu %arg0
// CHECK-NEXT: return
func.func @gate_halved(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %f, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %a = fgraph.add %h, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %x, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @multiplied_out(
// CHECK-NEXT: fgraph.gelu %arg0
// CHECK-NEXT: return
func.func @multiplied_out(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %x, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %h, %f : tensor<4x8xf32>
  %y = fgraph.add %h, %g : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @input_is_a_product(
// CHECK: %[[T:.+]] = fgraph.mul %arg0
// CHECK-NEXT: fgraph.gelu %[[T]]
// CHECK-NEXT: return
func.func @input_is_a_product(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c3 = fgraph.constant dense<3.0> : tensor<f32>
  %t = fgraph.mul %x, %c3 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c0_70710678 = fgraph.constant dense<0.70710678> : tensor<f32>
  %p = fgraph.mul %t, %c0_70710678 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %t, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %h, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @gated_unit(
// CHECK-NEXT: %[[G:.+]] = fgraph.gelu %arg0
// CHECK-NEXT: fgraph.mul %[[G]], %arg1
// CHECK-NEXT: return
func.func @gated_unit(%x: tensor<4x8xf32>, %up: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %u = fgraph.mul %up, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %x, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %u, %h : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @not_halved(
// CHECK-NEXT: %[[TWO:.+]] = fgraph.constant dense<2.000000e+00>
// CHECK-NEXT: %[[G:.+]] = fgraph.gelu %arg0
// CHECK-NEXT: fgraph.mul %[[G]], %[[TWO]]
func.func @not_halved(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %x, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @constant_adds_an_axis(
// CHECK: fgraph.gelu %arg0 : tensor<8xf32>
// CHECK-NEXT: fgraph.mul {{.*}} -> tensor<1x8xf32>
func.func @constant_adds_an_axis(%x: tensor<8xf32>) -> tensor<1x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  %f = fgraph.erf %p : tensor<8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  %g = fgraph.mul %x, %a : tensor<8xf32>
  %c0_5_11f32 = fgraph.constant dense<0.5> : tensor<1x1xf32>
  %y = fgraph.mul %g, %c0_5_11f32 : (tensor<8xf32>, tensor<1x1xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: @erf_in_f32(
// CHECK-NEXT: fgraph.cast %arg0
// CHECK-NEXT: fgraph.gelu {{.*}} : tensor<4x8xf32>
// CHECK-NEXT: fgraph.cast
// CHECK-NEXT: return
func.func @erf_in_f32(%x: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %c0_70710678_f16 = fgraph.constant dense<0.70710678> : tensor<f16>
  %q = fgraph.mul %x, %c0_70710678_f16 : (tensor<4x8xf16>, tensor<f16>) -> tensor<4x8xf16>
  %p = fgraph.cast %q : tensor<4x8xf16> -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %h = fgraph.cast %f : tensor<4x8xf32> -> tensor<4x8xf16>
  %c1_f16 = fgraph.constant dense<1.0> : tensor<f16>
  %a = fgraph.add %h, %c1_f16 : (tensor<4x8xf16>, tensor<f16>) -> tensor<4x8xf16>
  %g = fgraph.mul %x, %a : tensor<4x8xf16>
  %c0_5_f16 = fgraph.constant dense<0.5> : tensor<f16>
  %y = fgraph.mul %g, %c0_5_f16 : (tensor<4x8xf16>, tensor<f16>) -> tensor<4x8xf16>
  return %y : tensor<4x8xf16>
}

// CHECK-LABEL: @tanh(
// CHECK-NEXT: fgraph.gelu tanh %arg0
// CHECK-NEXT: return
func.func @tanh(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c3 = fgraph.constant dense<3.0> : tensor<f32>
  %c = fgraph.pow %x, %c3 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c0_044715 = fgraph.constant dense<0.044715> : tensor<f32>
  %k = fgraph.mul %c, %c0_044715 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %u = fgraph.add %x, %k : tensor<4x8xf32>
  %c0_7978845608 = fgraph.constant dense<0.7978845608> : tensor<f32>
  %p = fgraph.mul %u, %c0_7978845608 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.tanh %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @tanh_factored(
// CHECK-NEXT: fgraph.gelu tanh %arg0
// CHECK-NEXT: return
func.func @tanh_factored(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0_044715 = fgraph.constant dense<0.044715> : tensor<f32>
  %k = fgraph.mul %x, %c0_044715 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %q = fgraph.mul %k, %x : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %u = fgraph.add %c1, %q : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %c0_7978845608 = fgraph.constant dense<0.7978845608> : tensor<f32>
  %s = fgraph.mul %x, %c0_7978845608 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %p = fgraph.mul %s, %u : tensor<4x8xf32>
  %f = fgraph.tanh %p : tensor<4x8xf32>
  %a = fgraph.add %c1, %f : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %c0_5, %x : (tensor<f32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %h, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// Otherwise erf would be computed twice.
// CHECK-LABEL: @shared_erf(
// CHECK-NOT: fgraph.gelu
// CHECK: return
func.func @shared_erf(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y, %f : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @gate_minus_one(
// CHECK-NOT: fgraph.gelu
// CHECK: return
func.func @gate_minus_one(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %x, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.sub %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @two_values(
// CHECK-NOT: fgraph.gelu
// CHECK: return
// MISSED: loc("f"): [Missed] gelu {{.*}}"the argument of erf is no short polynomial in the value that it gates"
func.func @two_values(%x: tensor<4x8xf32>, %z: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %z, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32> loc("f")
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %x, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %y = fgraph.mul %h, %a : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @wrong_slope(
// CHECK-NOT: fgraph.gelu
// CHECK: return
// MISSED: loc("f"): [Missed] gelu {{.*}}"in the argument of erf, x^1 has the factor 0.707, not 0.707107"
func.func @wrong_slope(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0_707 = fgraph.constant dense<0.707> : tensor<f32>
  %p = fgraph.mul %x, %c0_707 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.erf %p : tensor<4x8xf32> loc("f")
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @no_cubic_term(
// CHECK-NOT: fgraph.gelu
// CHECK: return
// MISSED: loc("f"): [Missed] gelu {{.*}}"in the argument of tanh, x^3 has the factor 0, not 0.0356774"
func.func @no_cubic_term(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %c0_7978845608 = fgraph.constant dense<0.7978845608> : tensor<f32>
  %p = fgraph.mul %x, %c0_7978845608 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %f = fgraph.tanh %p : tensor<4x8xf32> loc("f")
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %g = fgraph.mul %x, %a : tensor<4x8xf32>
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %y = fgraph.mul %g, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
