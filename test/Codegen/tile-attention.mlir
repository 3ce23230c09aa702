// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-tile-and-fuse | FileCheck %s

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (q, k)>,
         affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]

// The op joins its consumer's tasks. The last of them has 5 queries, but a state for 8.
// CHECK-LABEL: @tasks_then_keys
// CHECK:       scf.forall (%{{.+}}) = (0) to (21) step (8)
// CHECK:         scf.for %{{.+}} = %c0 to %c100 step %c32 {{.+}} -> (tensor<4x8xf32>, tensor<8xf32>, tensor<8xf32>)
// CHECK:           ftensor.online_attention {{.+}} values(%{{.+}} : tensor<?x4xf32>) inputs(%{{.+}} : tensor<?x?xf32>)
// CHECK-NOT:     ftensor.online_attention
// CHECK:         tensor.extract_slice {{.+}} : tensor<4x8xf32> to tensor<4x?xf32>
func.func @tasks_then_keys(%v: tensor<100x4xf32>, %scores: tensor<21x100xf32>, %out: tensor<4x21xf32>) -> tensor<4x21xf32> {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %matrix = tensor.empty() : tensor<4x21xf32>
  %row = tensor.empty() : tensor<21xf32>
  %sums = linalg.fill {ftensor.schedule = #ftensor.schedule<from = 2, levels = []>} ins(%zero : f32) outs(%matrix : tensor<4x21xf32>) -> tensor<4x21xf32>
  %maxima = linalg.fill {ftensor.schedule = #ftensor.schedule<from = 2, levels = []>} ins(%lowest : f32) outs(%row : tensor<21xf32>) -> tensor<21xf32>
  %totals = linalg.fill {ftensor.schedule = #ftensor.schedule<from = 2, levels = []>} ins(%zero : f32) outs(%row : tensor<21xf32>) -> tensor<21xf32>
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<100x4xf32>) inputs(%scores : tensor<21x100xf32>)
      outs(%sums, %maxima, %totals : tensor<4x21xf32>, tensor<21xf32>, tensor<21xf32>)
      attributes {ftensor.schedule = #ftensor.schedule<from = 1, levels = [<padded [8, 0, 0]>, <loops [0, 0, 32]>]>} {
  ^bb0(%score: f32):
    ftensor.yield %score : f32
  } -> tensor<4x21xf32>, tensor<21xf32>, tensor<21xf32>
  %1 = linalg.copy {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<tasks [0, 8]>]>}
      ins(%0#0 : tensor<4x21xf32>) outs(%out : tensor<4x21xf32>) -> tensor<4x21xf32>
  return %1 : tensor<4x21xf32>
}

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]

func.func @too_many_queries(%v: tensor<2x4xf32>, %sums: tensor<4x?xf32>, %lane: tensor<?xf32>, %score: f32) -> tensor<4x?xf32> {
  // expected-error @+1 {{cannot be extended to}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>)
      outs(%sums, %lane, %lane : tensor<4x?xf32>, tensor<?xf32>, tensor<?xf32>)
      attributes {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<padded [8, 0, 0]>]>} {
    ftensor.yield %score : f32
  } -> tensor<4x?xf32>, tensor<?xf32>, tensor<?xf32>
  return %0#0 : tensor<4x?xf32>
}

func.func @features(%v: tensor<2x4xf32>, %sums: tensor<4x?xf32>, %lane: tensor<?xf32>, %score: f32) -> tensor<4x?xf32> {
  // expected-error @+3 {{to tile operation}}
  // expected-error @+2 {{failed to generate tiling loops}}
  // expected-error @+1 {{cannot be tiled by}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>)
      outs(%sums, %lane, %lane : tensor<4x?xf32>, tensor<?xf32>, tensor<?xf32>)
      attributes {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<loops [0, 2, 0]>]>} {
    ftensor.yield %score : f32
  } -> tensor<4x?xf32>, tensor<?xf32>, tensor<?xf32>
  return %0#0 : tensor<4x?xf32>
}
