// What only looks like a layer norm, and the remark that says why it is none.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --implicit-check-not=Missed

// CHECK-LABEL: @centred_again_along_another_axis(
// CHECK-NOT: fgraph.layer_norm
// CHECK: return
func.func @centred_again_along_another_axis(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %wide = fgraph.cast %x : tensor<8x8xf32> -> tensor<8x8xf64>
  %wide_m = fgraph.mean %wide axes [1] keep_dims : tensor<8x8xf64> -> tensor<8x1xf64>
  %wide_d = fgraph.sub %wide, %wide_m : (tensor<8x8xf64>, tensor<8x1xf64>) -> tensor<8x8xf64>
  %s = fgraph.square %wide_d : tensor<8x8xf64>
  %wide_v = fgraph.mean %s axes [1] keep_dims : tensor<8x8xf64> -> tensor<8x1xf64>
  %v = fgraph.cast %wide_v : tensor<8x1xf64> -> tensor<8x1xf32>
  %r = fgraph.rsqrt %v : tensor<8x1xf32>
  %m = fgraph.mean %x axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32>
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  %y = fgraph.mul %d, %r : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @fourth_power(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("s"): [Missed] layer_norm {{.*}}"the exponent is 4, not 2"
func.func @fourth_power(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %c4 = fgraph.constant dense<4.0> : tensor<f32>
  %s = fgraph.pow %d, %c4 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32> loc("s")
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @first_axis(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("m"): [Missed] layer_norm {{.*}}"the mean is over axis 0 of 2, not over the last axis"
func.func @first_axis(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.mean %x axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32> loc("m")
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  %s = fgraph.square %d : tensor<8x8xf32>
  %v = fgraph.mean %s axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<1x8xf32>, tensor<f32>) -> tensor<1x8xf32>
  %r = fgraph.sqrt %e : tensor<1x8xf32>
  %n = fgraph.div %d, %r : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  return %n : tensor<8x8xf32>
}

// CHECK-LABEL: @without_keep_dims(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("m"): [Missed] layer_norm {{.*}}"the mean is over axis 1 with keepdims 0, so it broadcasts along other axes"
func.func @without_keep_dims(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.mean %x axes [1] : tensor<8x8xf32> -> tensor<8xf32> loc("m")
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8x8xf32>
  %s = fgraph.square %d : tensor<8x8xf32>
  %v = fgraph.mean %s axes [1] : tensor<8x8xf32> -> tensor<8xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
  %r = fgraph.sqrt %e : tensor<8xf32>
  %n = fgraph.div %d, %r : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8x8xf32>
  return %n : tensor<8x8xf32>
}

// CHECK-LABEL: @epsilon_per_column(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("e"): [Missed] layer_norm {{.*}}"epsilon is not one constant"
func.func @epsilon_per_column(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %e = fgraph.add %v, %b : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32> loc("e")
  %r = fgraph.sqrt %e : tensor<4x8xf32>
  %n = fgraph.div %d, %r : tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @epsilon_outside_root(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: loc("e"): [Missed] layer_norm {{.*}}"epsilon is added to the root, not under it"
func.func @epsilon_outside_root(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %r = fgraph.sqrt %v : tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %r, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32> loc("e")
  %n = fgraph.div %d, %e : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @keras_scale_may_be_infinite(
// CHECK-NOT: _norm
// CHECK: return
// MISSED: [Missed] layer_norm {{.*}}"the input and its mean are scaled apart, and the scale is no finite constant"
func.func @keras_scale_may_be_infinite(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %a = fgraph.mul %r, %g : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %xa = fgraph.mul %x, %a : tensor<4x8xf32>
  %ma = fgraph.mul %m, %a : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %rest = fgraph.sub %b, %ma : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %xa, %rest : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @keras_with_another_factor(
// CHECK-NOT: _norm
// CHECK: return
func.func @keras_with_another_factor(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %a = fgraph.mul %r, %g : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %xa = fgraph.mul %x, %a : tensor<4x8xf32>
  %ma = fgraph.mul %m, %r : tensor<4x1xf32>
  %rest = fgraph.sub %b, %ma : (tensor<8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %xa, %rest : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// What is left of a mean of squares comes last.
// MISSED-COUNT-2: [Missed] layer_norm {{.*}}"the root divides another tensor than the one whose squares were taken"
// MISSED: [Missed] layer_norm {{.*}}"the root of the mean of squares is only returned, as a loss is, and normalizes nothing"
// CHECK-LABEL: @standard_deviation(
// CHECK-NOT: _norm
// CHECK: return
func.func @standard_deviation(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  return %r : tensor<4x1xf32>
}

// What remains true is that the difference is normalized.
// CHECK-LABEL: @mean_over_other_axes(
// CHECK-NEXT: fgraph.mean
// CHECK-NEXT: %[[D:.+]] = fgraph.sub
// CHECK-NEXT: fgraph.rms_norm %[[D]] axis 1
// CHECK-NEXT: return
func.func @mean_over_other_axes(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %m = fgraph.mean %x axes [0] keep_dims : tensor<8x8xf32> -> tensor<1x8xf32>
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<1x8xf32>) -> tensor<8x8xf32>
  %s = fgraph.square %d : tensor<8x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<8x8xf32> -> tensor<8x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<8x1xf32>, tensor<f32>) -> tensor<8x1xf32>
  %r = fgraph.sqrt %e : tensor<8x1xf32>
  %n = fgraph.div %d, %r : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  return %n : tensor<8x8xf32>
}
