// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<5xf32>) {
  // expected-error @+1 {{must work over an axis and a loop for each part}}
  %0 = ftensor.kernel concat loops [5, 2, 3] over [0, 1, 2]
    prologue(%x = %a[d1] : tensor<2xf32>, %y = %b[d2] : tensor<3xf32>) {
      ftensor.yield %x : f32
    }
    epilogue(%v: f32) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<5xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<5xf32>) {
  // expected-error @+1 {{extents that add up to that of its axis}}
  %0 = ftensor.kernel concat loops [5, 2, 2] over [0, 1, 2]
    prologue(%x = %a[d1] : tensor<2xf32>, %y = %b[d2] : tensor<3xf32>) {
      ftensor.yield %x, %y : f32, f32
    }
    epilogue(%v: f32) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<5xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<5xf32>) {
  // expected-error @+1 {{computes the part of loop 1 from a source that loop 2 indexes}}
  %0 = ftensor.kernel concat loops [5, 2, 3] over [0, 1, 2]
    prologue(%x = %a[d1] : tensor<2xf32>, %y = %b[d2] : tensor<3xf32>) {
      ftensor.yield %y, %x : f32, f32
    }
    epilogue(%v: f32) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<5xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<2xf32>) {
  // expected-error @+1 {{is read outside a dimension of size 3}}
  %0 = ftensor.kernel map loops [2]
    epilogue(%v = %b[d0 * 2 + 1] : tensor<3xf32>) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<2xf32>) {
  // expected-error @+1 {{is read outside a dimension of size 3}}
  %0 = ftensor.kernel map loops [2]
    epilogue(%v = %b[-d0] : tensor<3xf32>) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<2xf32>) {
  // expected-error @+1 {{has an index that is no loop, constant or their sum}}
  %0 = ftensor.kernel map loops [2] offsets [%n]
    epilogue(%v = %b[d0 + s1] : tensor<3xf32>) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<2xf32>) {
  // expected-error @+1 {{has an index that is no loop, constant or their sum}}
  %0 = ftensor.kernel softmax loops [2] over [0]
    prologue(%x = %b[d0 * 2] : tensor<3xf32>) {
      ftensor.yield %x : f32
    }
    epilogue(%v: f32) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<2xf32>)
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>, %n: index, %out: tensor<2xf32>) {
  // expected-error @+1 {{has offsets, but is no map or concat}}
  %0 = ftensor.kernel softmax loops [2] offsets [%n] over [0]
    prologue(%x = %b[d0] : tensor<3xf32>) {
      ftensor.yield %x : f32
    }
    epilogue(%v: f32) {
      ftensor.yield %v : f32
    }
    outs(%out[d0] : tensor<2xf32>)
  return
}

// -----

func.func @no_parts(%out: tensor<1xf32>) {
  // expected-error @below {{(4) must work over an axis and a loop for each part}}
  %0 = "ftensor.kernel"(%out) <{anchor = 16 : i32, maps = [affine_map<(d0) -> (d0)>], over = array<i64: 0>,
      operandSegmentSizes = array<i32: 0, 0, 0, 0, 1>, staticSizes = array<i64: 1>}> ({
    "ftensor.yield"() : () -> ()
  }, {
  ^bb0(%part: f32):
    "ftensor.yield"(%part) : (f32) -> ()
  }) : (tensor<1xf32>) -> tensor<1xf32>
  return
}
