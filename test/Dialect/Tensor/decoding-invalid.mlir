// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'tile_keys' must divide 'keys'}}
#strategy = #ftensor.decoding_strategy<keys = 7, tile_rows = 1, tile_keys = 2, depth_vector = 2, tile_features = 4, feature_vector = 4, value_block = 8, vector = 4>

// -----

// expected-error @+1 {{'split_from' needs blocks of keys, and at most 10 numbers, which ascend}}
#strategy = #ftensor.decoding_strategy<keys = 8, split_from = [4, 2], tile_rows = 1, tile_keys = 2, depth_vector = 2, tile_features = 4, feature_vector = 4, value_block = 8, vector = 4>

// -----

// expected-error @+1 {{cannot both 'bound_keys' and 'copy_keys'}}
#strategy = #ftensor.attention_strategy<queries = 1, keys = 8, bound_keys = true, copy_keys = true>

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{'ftensor.unread' takes no value, and marks only fgraph.select}}
  %0 = fgraph.add %x, %x {ftensor.unread} : f32
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{'tile_rows' to divide the group of 4}}
  %0 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !t)
    {ftensor.strategy = #ftensor.decoding_strategy<keys = 8, tile_rows = 3, tile_keys = 2, depth_vector = 4, tile_features = 4,
      feature_vector = 4, value_block = 8, vector = 4>}
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{'depth_vector' the depth of 4}}
  %0 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !t)
    {ftensor.strategy = #ftensor.decoding_strategy<keys = 8, tile_rows = 4, tile_keys = 2, depth_vector = 8, tile_features = 4,
      feature_vector = 4, value_block = 8, vector = 4>}
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{must have 'keys = 0' just if}}
  %0 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !t)
    {ftensor.strategy = #ftensor.decoding_strategy<keys = 0, tile_rows = 4, tile_keys = 2, depth_vector = 4, tile_features = 4,
      feature_vector = 4, value_block = 8, vector = 4>}
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{unless the mask is marked 'ftensor.unread'}}
  %0 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !t)
    {ftensor.strategy = #ftensor.decoding_strategy<keys = 8, tile_rows = 4, tile_keys = 2, depth_vector = 4, tile_features = 4,
      feature_vector = 4, value_block = 8, vector = 4, bound_keys = true>}
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{cannot 'bound_keys': that needs}}
  %0 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%out[d0, d1] : !t)
    {ftensor.strategy = #ftensor.attention_strategy<queries = 1, keys = 8, bound_keys = true>}
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{(4) needs a region with the arguments}}
  %0:2 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }
    epilogue(%mean: f32, %probability: f32) {
      ftensor.yield %mean, %probability : f32, f32
    }
    outs(%out[d0, d1] : !t, %out[d0, d2] : !t)
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{(3) must index probabilities by all loops but}}
  %0:2 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %p: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b, %p : f32, f32, f32, f32, f32
    }
    epilogue(%mean: f32, %probability: f32) {
      ftensor.yield %mean, %probability : f32, f32
    }
    outs(%out[d0, d1] : !t, %out[d0, d3] : !t)
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{(3) must write each element of a result once}}
  %0:2 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %p: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b, %p : f32, f32, f32, f32, f32
    }
    epilogue(%mean: f32, %probability: f32) {
      ftensor.yield %mean, %mean : f32, f32
    }
    outs(%out[d0, d1] : !t, %out[d0, d2] : !t)
  return
}

// -----

!t = tensor<4x4xf32>

func.func @main(%x: !t, %out: !t) {
  // expected-error @+1 {{(4) must compute a result from the probability alone}}
  %0:2 = ftensor.kernel attention loops [4, 4, 4, 4] over [2, 3]
    prologue(%s: f32, %p: f32, %a = %x[d0, d3] : !t, %b = %x[d2, d3] : !t, %c = %x[d2, d1] : !t) {
      ftensor.yield %s, %c, %a, %b, %p : f32, f32, f32, f32, f32
    }
    epilogue(%mean: f32, %probability: f32) {
      %both = fgraph.add %mean, %probability : f32
      ftensor.yield %mean, %both : f32, f32
    }
    outs(%out[d0, d1] : !t, %out[d0, d2] : !t)
  return
}
