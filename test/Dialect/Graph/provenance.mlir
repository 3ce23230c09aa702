// A new op holds the nodes that it replaced and the rules that made it. A
// family can be switched off.
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: fuse-opt %s --fgraph-normalize --fgraph-recompose=disable=gelu,rms_norm \
// RUN:   | FileCheck %s --check-prefix=OFF --implicit-check-not=rms_norm
// RUN: not fuse-opt %s --fgraph-recompose=disable=gelly 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN

// OFF: fgraph.erf
// OFF: fgraph.rsqrt
// UNKNOWN: error: cannot disable 'gelly': {{.*}} are layer_norm, rms_norm, gelu,

// CHECK-LABEL: @chain(
// CHECK-NEXT: fgraph.relu {{.*}} loc("in")
// CHECK-NEXT: fgraph.gelu {{.*}} loc(fused<{fuse.rule = "GeluErf"}>["p", "f", "a", "q", "h"])
// CHECK-NEXT: fgraph.rms_norm {{.*}}"RmsNormScale"{{.*}}"RmsNormWithoutEpsilon"}>["s", "v", "r", "n"], "y"])
func.func @chain(%x: tensor<4x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<4x8xf32> {
  %in = fgraph.relu %x : tensor<4x8xf32> loc("in")
  %c1_4142135 = fgraph.constant dense<1.4142135> : tensor<f32>
  %p = fgraph.div %in, %c1_4142135 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32> loc("p")
  %f = fgraph.erf %p : tensor<4x8xf32> loc("f")
  %c1 = fgraph.constant dense<1.0> : tensor<f32>
  %a = fgraph.add %f, %c1 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32> loc("a")
  %q = fgraph.mul %in, %a : tensor<4x8xf32> loc("q")
  %c0_5 = fgraph.constant dense<0.5> : tensor<f32>
  %h = fgraph.mul %q, %c0_5 : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf32> loc("h")
  %s = fgraph.square %h : tensor<4x8xf32> loc("s")
  %v = fgraph.mean %s axes [1] keep_dims : tensor<4x8xf32> -> tensor<4x1xf32> loc("v")
  %r = fgraph.rsqrt %v : tensor<4x1xf32> loc("r")
  %n = fgraph.mul %h, %r : (tensor<4x8xf32>, tensor<4x1xf32>) -> tensor<4x8xf32> loc("n")
  %y = fgraph.mul %n, %g : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32> loc("y")
  return %y : tensor<4x8xf32>
}
