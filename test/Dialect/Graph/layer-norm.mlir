// Layer norm in each spelling.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --remarks-filter-missed=fuse 2>&1 >/dev/null \
// RUN:   | FileCheck %s --check-prefix=MISSED --allow-empty

// MISSED-NOT: Missed

// CHECK-LABEL: @power_and_division(
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %arg1 shift %arg2 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @power_and_division(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %s = fgraph.pow %d, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %a = fgraph.mul %n, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %a, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @swapped_operands(
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %arg1 shift %arg2 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @swapped_operands(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.mul %d, %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %c0_25, %v : (tensor<f32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %n = fgraph.mul %r, %d : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %a = fgraph.mul %g, %n : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %b, %a : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @reciprocal(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @reciprocal(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %i = fgraph.div %c1, %r : (tensor<f32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  %n = fgraph.mul %d, %i : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @negative_power(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @negative_power(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %cm0_5 = fgraph.constant dense<-0.5> : tensor<f32>
  %r = fgraph.pow %e, %cm0_5 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %n = fgraph.mul %r, %d : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @scale_before_division(
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %arg1 shift %arg2 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @scale_before_division(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %a = fgraph.mul %g, %d : (tensor<8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %n = fgraph.div %a, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %n, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @scale_over_deviation(
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %arg1 shift %arg2 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @scale_over_deviation(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %a = fgraph.div %g, %r : (tensor<8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %n = fgraph.mul %a, %d : tensor<4x8xf32>
  %y = fgraph.add %n, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @keras(
// CHECK-NEXT: %[[G:.*]] = fgraph.constant
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %[[G]] shift %arg1 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @keras(%x: tensor<4x8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %g = fgraph.constant dense<[1.0, -2.0, 0.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>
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

// CHECK-LABEL: @keras_negated_mean(
// CHECK-NEXT: %[[G:.*]] = fgraph.constant
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %[[G]] shift %arg1 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @keras_negated_mean(%x: tensor<4x8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %g = fgraph.constant dense<[1.0, -2.0, 0.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %a = fgraph.mul %r, %g : (tensor<4x1xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %nm = fgraph.neg %m : tensor<4x1xf32>
  %ma = fgraph.mul %nm, %a : (tensor<4x1xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %rest = fgraph.add %ma, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %xa = fgraph.mul %x, %a : tensor<4x8xf32>
  %y = fgraph.add %xa, %rest : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @keras_without_parameters(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @keras_without_parameters(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %xa = fgraph.mul %x, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %ma = fgraph.mul %m, %r : tensor<4x1xf32>
  %y = fgraph.sub %xa, %ma : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @variance_by_moments(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @variance_by_moments(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %s = fgraph.square %x : tensor<4x8xf32>
  %ms = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %mm = fgraph.square %m : tensor<4x1xf32>
  %u = fgraph.sub %ms, %mm : tensor<4x1xf32>
  %c0 = fgraph.constant dense<0.0> : tensor<f32>
  %v = fgraph.max %u, %c0 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.rsqrt %e : tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %n = fgraph.mul %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @sums_and_explicit_broadcasts(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 2.500000e-01
// CHECK-NEXT: return
func.func @sums_and_explicit_broadcasts(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %t = fgraph.sum %x axes [1] : tensor<4x8xf32> -> tensor<4xf32>
  %c8 = fgraph.constant dense<8.0> : tensor<f32>
  %u = fgraph.div %t, %c8 : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %m = fgraph.reshape %u [4, 1] : tensor<4xf32> -> tensor<4x1xf32>
  %wide = fgraph.broadcast %m [4, 8] : tensor<4x1xf32> -> tensor<4x8xf32>
  %d = fgraph.sub %x, %wide : tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %w = fgraph.sum %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_125 = fgraph.constant dense<0.125> : tensor<f32>
  %v = fgraph.mul %w, %c0_125 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @centred_twice(
// CHECK-NOT: fgraph.mean
// CHECK: fgraph.layer_norm
func.func @centred_twice(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %wide = fgraph.cast %x : tensor<8x8xf32> -> tensor<8x8xf64>
  %wide_m = fgraph.mean %wide axes [1] keep_dims : tensor<8x8xf64> -> tensor<8x1xf64>
  %wide_d = fgraph.sub %wide, %wide_m : (tensor<8x8xf64>, tensor<8x1xf64>) -> tensor<8x8xf64>
  %s = fgraph.square %wide_d : tensor<8x8xf64>
  %wide_v = fgraph.mean %s axes [1] keep_dims : tensor<8x8xf64> -> tensor<8x1xf64>
  %v = fgraph.cast %wide_v : tensor<8x1xf64> -> tensor<8x1xf32>
  %r = fgraph.rsqrt %v : tensor<8x1xf32>
  %m = fgraph.mean %x axes [1] keep_dims : tensor<8x8xf32> -> tensor<8x1xf32>
  %d = fgraph.sub %x, %m : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  %y = fgraph.mul %d, %r : (tensor<8x8xf32>, tensor<8x1xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: @shift_only(
// CHECK-NEXT: fgraph.layer_norm %arg0 shift %arg2 axis 1
// CHECK-NEXT: return
func.func @shift_only(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %n, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @no_epsilon(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis 1 epsilon 0.000000e+00
// CHECK-NEXT: return
func.func @no_epsilon(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %r = fgraph.sqrt %v : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @two_axes_dynamic(
// CHECK-NEXT: fgraph.layer_norm %arg0 scale %arg1 axis 1
// CHECK-NEXT: return
func.func @two_axes_dynamic(%x: tensor<?x4x8xbf16>, %g: tensor<4x8xbf16>) -> tensor<?x4x8xbf16> {
  %m = fgraph.mean %x axes [1, 2] keep_dims : tensor<?x4x8xbf16> -> tensor<?x1x1xbf16>
  %d = fgraph.sub %x, %m : (tensor<?x4x8xbf16>, tensor<?x1x1xbf16>) -> tensor<?x4x8xbf16>
  %s = fgraph.square %d : tensor<?x4x8xbf16>
  %v = fgraph.mean %s axes [1, 2] keep_dims : tensor<?x4x8xbf16> -> tensor<?x1x1xbf16>
  %c0_25_bf16 = fgraph.constant dense<0.25> : tensor<bf16>
  %e = fgraph.add %v, %c0_25_bf16 : (tensor<?x1x1xbf16>, tensor<bf16>) -> tensor<?x1x1xbf16>
  %r = fgraph.sqrt %e : tensor<?x1x1xbf16>
  %n = fgraph.div %d, %r : (tensor<?x4x8xbf16>, tensor<?x1x1xbf16>) -> tensor<?x4x8xbf16>
  %y = fgraph.mul %n, %g : (tensor<?x4x8xbf16>, tensor<4x8xbf16>) -> tensor<?x4x8xbf16>
  return %y : tensor<?x4x8xbf16>
}

// CHECK-LABEL: @casts_inside(
// CHECK-NEXT: %[[X:.+]] = fgraph.cast %arg0 : tensor<4x8xf16> -> tensor<4x8xf32>
// CHECK-NEXT: fgraph.layer_norm %[[X]] axis 1 epsilon 2.500000e-01
// CHECK-NEXT: fgraph.cast {{.*}} -> tensor<4x8xf16>
// CHECK-NEXT: return
func.func @casts_inside(%x: tensor<4x8xf16>) -> tensor<4x8xf16> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf16> -> tensor<4x1xf16>
  %d = fgraph.sub %x, %m : (tensor<4x8xf16>, tensor<4x1xf16>) -> tensor<4x8xf16>
  %w = fgraph.cast %d : tensor<4x8xf16> -> tensor<4x8xf32>
  %c2 = fgraph.constant dense<2.0> : tensor<f32>
  %s = fgraph.pow %w, %c2 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %h = fgraph.cast %r : tensor<4x1xf32> -> tensor<4x1xf16>
  %n = fgraph.div %d, %h : (tensor<4x8xf16>, tensor<4x1xf16>) -> tensor<4x8xf16>
  return %n : tensor<4x8xf16>
}

// CHECK-LABEL: @difference_behind_a_cast(
// CHECK-NEXT: fgraph.cast %arg0
// CHECK-NEXT: fgraph.layer_norm
// CHECK-NEXT: return
func.func @difference_behind_a_cast(%x: tensor<4x8xf16>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf16> -> tensor<4x1xf16>
  %d = fgraph.sub %x, %m : (tensor<4x8xf16>, tensor<4x1xf16>) -> tensor<4x8xf16>
  %w = fgraph.cast %d : tensor<4x8xf16> -> tensor<4x8xf32>
  %s = fgraph.square %w : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %w, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n : tensor<4x8xf32>
}

// CHECK-LABEL: @shared_difference(
// CHECK-NEXT: fgraph.mean
// CHECK-NEXT: %[[D:.+]] = fgraph.sub
// CHECK-NEXT: %[[N:.+]] = fgraph.layer_norm %arg0 axis
// CHECK-NEXT: return %[[N]], %[[D]]
func.func @shared_difference(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  return %n, %d : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @shared_norm_keeps_its_scale_outside(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis
// CHECK-NEXT: fgraph.mul
// CHECK-NEXT: return
func.func @shared_norm_keeps_its_scale_outside(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %n, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y, %n : tensor<4x8xf32>, tensor<4x8xf32>
}

// CHECK-LABEL: @scale_widens_result(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis
// CHECK-NEXT: fgraph.mul
// CHECK-NEXT: return
func.func @scale_widens_result(%x: tensor<1x8xf32>, %g: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<1x8xf32> -> tensor<1x1xf32>
  %d = fgraph.sub %x, %m : (tensor<1x8xf32>, tensor<1x1xf32>) -> tensor<1x8xf32>
  %s = fgraph.square %d : tensor<1x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<1x8xf32> -> tensor<1x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<1x1xf32>, tensor<f32>) -> tensor<1x1xf32>
  %r = fgraph.sqrt %e : tensor<1x1xf32>
  %n = fgraph.div %d, %r : (tensor<1x8xf32>, tensor<1x1xf32>) -> tensor<1x8xf32>
  %y = fgraph.mul %n, %g : (tensor<1x8xf32>, tensor<3x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// CHECK-LABEL: @residual_is_no_shift(
// CHECK-NEXT: fgraph.layer_norm %arg0 axis
// CHECK-NEXT: fgraph.add
// CHECK-NEXT: return
func.func @residual_is_no_shift(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %y = fgraph.add %n, %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @scale_after_shift(
// CHECK-NEXT: fgraph.layer_norm %arg0 shift %arg2 axis
// CHECK-NEXT: fgraph.mul
// CHECK-NEXT: return
func.func @scale_after_shift(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %m = fgraph.mean %x axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %d = fgraph.sub %x, %m : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %s = fgraph.square %d : tensor<4x8xf32>
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32>
  %c0_25 = fgraph.constant dense<0.25> : tensor<f32>
  %e = fgraph.add %v, %c0_25 : (tensor<4x1xf32>, tensor<f32>) -> tensor<4x1xf32>
  %r = fgraph.sqrt %e : tensor<4x1xf32>
  %n = fgraph.div %d, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32>
  %a = fgraph.add %n, %b : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %y = fgraph.mul %a, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
