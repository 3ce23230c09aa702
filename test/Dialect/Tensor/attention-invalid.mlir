// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'queries' must be a power of two}}
#bad = #ftensor.attention_strategy<queries = 12, keys = 192>

// -----

// expected-error @+1 {{'keys' must be from 0}}
#bad = #ftensor.attention_strategy<queries = 1, keys = -1>

// -----

// expected-error @+1 {{without 'sums', a task takes one query}}
#bad = #ftensor.attention_strategy<queries = 8, keys = 192>

// -----

// expected-error @+1 {{with 'sums', the vectors are those of several 'queries'}}
#bad = #ftensor.attention_strategy<queries = 8, keys = 192, tile_rows = 6, vector = 8, sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>

// -----

// expected-error @+1 {{'lower_tiles' must be from 1 to 5}}
#bad = #ftensor.attention_strategy<queries = 8, keys = 192, tile_rows = 6, lower_tiles = [6], sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>

// -----

// expected-error @+1 {{must hold whole micro-kernels of 1 x 8}}
#bad = #ftensor.attention_strategy<queries = 4, keys = 192, tile_rows = 6, sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{must be an #ftensor.attention_strategy}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.add %s, %m : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.scalar_strategy}
  return
}

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{needs 'scores' for the product}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.add %s, %m : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.attention_strategy<
      queries = 8, keys = 192, tile_rows = 6, sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>}
  return
}

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{needs micro-kernels that sum 'f32'}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.add %s, %m : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.attention_strategy<
      queries = 8, keys = 192, tile_rows = 6, sums = <micro_kernel = <"multiply_add", [1, 4, 1], f64 * f64 -> f64>>>}
  return
}

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{cannot take the depth 2 terms at a time}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.add %s, %m : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.attention_strategy<
      queries = 8, keys = 192, tile_rows = 6, scores = <micro_kernel = <"multiply_add", [1, 8, 2], bf16 * bf16 -> f32>>,
      sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>}
  return
}

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{cannot 'skip_masked'}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.mul %s, %m : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.attention_strategy<
      queries = 1, keys = 192, skip_masked = true>}
  return
}

// -----

func.func @f(%x: tensor<8x3xf32>, %mask: tensor<8xf32>, %out: tensor<8x3xf32>) {
  // expected-error @+1 {{cannot tell its keys from its depth}}
  %0 = ftensor.kernel attention loops [8, 3, 8, 3] over [2, 3]
    prologue(%s: f32, %q = %x[d0, d3] : tensor<8x3xf32>, %k = %x[d2, d3] : tensor<8x3xf32>,
             %v = %x[d2, d1] : tensor<8x3xf32>, %m = %mask[d2] : tensor<8xf32>) {
      %score = fgraph.add %s, %q : f32
      ftensor.yield %score, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x3xf32>) {ftensor.strategy = #ftensor.attention_strategy<
      queries = 1, keys = 192>}
  return
}

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
func.func @f(%v: tensor<2x4xf64>, %sums: tensor<4x2xf32>, %lane: tensor<2xf32>, %score: f32) {
  // expected-error @+1 {{(1) needs inputs of storage types, and one type for the rest}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf64>)
      outs(%sums, %lane, %lane : tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>) {
    ftensor.yield %score : f32
  } -> tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

#maps = [affine_map<(q, f, k) -> (q, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
func.func @f(%v: tensor<2x4xf32>, %sums: tensor<4x2xf32>, %lane: tensor<2xf32>, %score: f32) {
  // expected-error @+1 {{(2) cannot index operand #0}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>)
      outs(%sums, %lane, %lane : tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>) {
    ftensor.yield %score : f32
  } -> tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
func.func @f(%v: tensor<2x5xf32>, %sums: tensor<4x2xf32>, %lane: tensor<2xf32>, %score: f32) {
  // expected-error @+1 {{(3) has the extents 5 and 4 for loop 1}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x5xf32>)
      outs(%sums, %lane, %lane : tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>) {
    ftensor.yield %score : f32
  } -> tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
func.func @f(%v: tensor<2x4xf32>, %sums: tensor<4x2xf32>, %lane: tensor<2xf32>, %score: f64) {
  // expected-error @+1 {{(4) needs a region}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>)
      outs(%sums, %lane, %lane : tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>) {
    ftensor.yield %score : f64
  } -> tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

#maps = [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (f, q)>, affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
func.func @f(%v: tensor<2x4xf32>, %sums: tensor<4x2xf32>, %lane: tensor<2xf32>, %score: f32) {
  // expected-error @+1 {{cannot pad a reduction}}
  %0:3 = ftensor.online_attention maps #maps values(%v : tensor<2x4xf32>)
      outs(%sums, %lane, %lane : tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>)
      attributes {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<padded [0, 0, 8]>]>} {
    ftensor.yield %score : f32
  } -> tensor<4x2xf32>, tensor<2xf32>, tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>, %out: tensor<8x8xf32>) {
  // expected-error @+1 {{and yield its weight last}}
  %0 = ftensor.kernel attention loops [8, 8, 8] over [2]
    prologue(%p: f32, %s = %x[d0, d2] : tensor<8x8xf32>, %v = %x[d2, d1] : tensor<8x8xf32>) {
      ftensor.yield %s, %v : f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>, %out: tensor<8x8xf32>) {
  // expected-error @+1 {{from the probability alone}}
  %0 = ftensor.kernel attention loops [8, 8, 8] over [2]
    prologue(%p: f32, %s = %x[d0, d2] : tensor<8x8xf32>, %v = %x[d2, d1] : tensor<8x8xf32>) {
      %w = fgraph.mul %p, %s : f32
      ftensor.yield %s, %v, %w : f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>, %out: tensor<8x8xf32>) {
  // expected-error @+1 {{must have 'keys = 0' just if the probabilities are mapped}}
  %0 = ftensor.kernel attention loops [8, 8, 8] over [2]
    prologue(%p: f32, %s = %x[d0, d2] : tensor<8x8xf32>, %v = %x[d2, d1] : tensor<8x8xf32>) {
      %w = fgraph.sqrt %p : f32
      ftensor.yield %s, %v, %w : f32, f32, f32
    }
    epilogue(%y: f32) {
      ftensor.yield %y : f32
    }
    outs(%out[d0, d1] : tensor<8x8xf32>) {ftensor.strategy = #ftensor.attention_strategy<queries = 1, keys = 192>}
  return
}

// -----

func.func @f(%x: tensor<8x8xf32>, %row: tensor<8xf32>) {
  // expected-error @+1 {{(5) needs no guard, and a weight region that takes and yields 'f32'}}
  %0:3 = ftensor.online_attention
      maps [affine_map<(q, f, k) -> (k, f)>, affine_map<(q, f, k) -> (q, k)>, affine_map<(q, f, k) -> (f, q)>,
            affine_map<(q, f, k) -> (q)>, affine_map<(q, f, k) -> (q)>]
      values(%x : tensor<8x8xf32>) inputs(%x : tensor<8x8xf32>)
      outs(%x, %row, %row : tensor<8x8xf32>, tensor<8xf32>, tensor<8xf32>) {
  ^bb0(%score: f32):
    ftensor.yield %score : f32
  } weight {
  ^bb0(%probability: f64):
    ftensor.yield %probability : f64
  } -> tensor<8x8xf32>, tensor<8xf32>, tensor<8xf32>
  return
}
