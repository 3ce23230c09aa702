// RMS norm in each spelling, and what only looks like one.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

// CHECK-LABEL: @division(
// CHECK-NEXT: fgraph.rms_norm %arg0 scale %arg1 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @division(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.square %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %n, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @swapped_operands(
// CHECK-NEXT: fgraph.rms_norm %arg0 scale %arg1 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @swapped_operands(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %s = fgraph.pow %x, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %c0_25, %v : (tensor<f32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  %cm0_5 = fgraph.constant dense<-0.5> : tensor<f32>
  %r = fgraph.pow %e, %cm0_5 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %n = fgraph.mul %r, %x : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %g, %n : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @scale_first(
// CHECK-NEXT: fgraph.rms_norm %arg0 scale %arg1 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @scale_first(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.square %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %a = fgraph.mul %x, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %a, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @no_epsilon(
// CHECK-NEXT: fgraph.rms_norm %arg0 axis 1 epsilon 0.000000e+00
// CHECK-NEXT: return
func.func @no_epsilon(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.mul %x, %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %r = fgraph.rsqrt %v : tensor<4x1xf32>
  %y = fgraph.mul %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @statistics_in_f32(
// CHECK-NEXT: fgraph.cast %arg0
// CHECK-NEXT: fgraph.rms_norm
// CHECK-NEXT: fgraph.cast {{.*}} -> tensor<4x8xbf16>
// CHECK-NEXT: return
func.func @statistics_in_f32(%x: tensor<4x8xbf16>) -> tensor<4x8xbf16> {
  %w = fgraph.cast %x : tensor<4x8xbf16> -> tensor<4x8xf32>
  %s = fgraph.square %w : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %h = fgraph.cast %r : tensor<4x1xf32> -> tensor<4x1xbf16>
  %y = fgraph.mul %x, %h : (tensor<4x8xbf16>, tensor<4x1xbf16>) -> tensor<4x8xbf16>
  return %y : tensor<4x8xbf16>
}

// CHECK-LABEL: @shared_inverse(
// CHECK: %[[R:.+]] = fgraph.rsqrt
// CHECK-NEXT: %[[Y:.+]] = fgraph.rms_norm %arg0
// CHECK-NEXT: return %[[Y]], %[[R]]
func.func @shared_inverse(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x1xf32>) {
  %s = fgraph.square %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %y = fgraph.mul %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y, %r : tensor<4x8xf32>, tensor<4x1xf32>
}

// CHECK-LABEL: @another_numerator(
// CHECK-NOT: _norm
// CHECK: return
func.func @another_numerator(%x: tensor<4x8xf32>, %z: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.square %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %y = fgraph.mul %z, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @statistics_of_a_rounded_copy(
// CHECK-NOT: _norm
// CHECK: return
func.func @statistics_of_a_rounded_copy(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %h = fgraph.cast %x : tensor<4x8xf32> -> tensor<4x8xf16>
  %w = fgraph.cast %h : tensor<4x8xf16> -> tensor<4x8xf32>
  %s = fgraph.square %w : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %r = fgraph.rsqrt %v : tensor<4x1xf32>
  %y = fgraph.mul %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @multiplied_by_root(
// CHECK-NOT: _norm
// CHECK: return
func.func @multiplied_by_root(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %s = fgraph.square %x : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %y = fgraph.mul %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @first_axis(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("v"): [Missed] rms_norm {{.*}}"the mean is over axis 0 of 2, not over the last axis"
func.func @first_axis(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %s = fgraph.square %x : tensor<8x8xf32>
  %v = fgraph.mean %s axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32> loc("v")
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<1x8xf32>, tensor<f32>) -> tensor<1x8xf32>
  %r = fgraph.rsqrt %e : tensor<1x8xf32>
  %y = fgraph.mul %x, %r : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// The rules come to an end, although folding undoes their order of operands.
// CHECK-LABEL: @of_weights(
// CHECK: fgraph.rsqrt
func.func @of_weights() -> tensor<8xf32> {
  %w = fgraph.constant #fgraph.file<"/w", offset = 0, hash = 0> : tensor<8xf32>
  %s = fgraph.square %w : tensor<8xf32>
  %v = fgraph.mean %s axes [0] : tensor<8xf32> -> tensor<f32>
  %r = fgraph.sqrt %v : tensor<f32>
  %y = fgraph.div %w, %r : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// The means of squares that no rule came close to are listed last.
// MISSED: [Missed] rms_norm {{.*}}"the root divides another tensor than
// MISSED: [Missed] rms_norm {{.*}}"the input is reshaped or rounded differently
// MISSED: [Missed] rms_norm {{.*}}"the root of the mean of squares multiplies
// MISSED: [Missed] rms_norm {{.*}}"the squares are those of a constant
