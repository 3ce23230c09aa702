// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{has no anchor scan}}
  %0 = ftensor.kernel scan loops [4, 8]
    epilogue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(1) cannot work over the loops 2}}
  %0 = ftensor.kernel softmax loops [4, 8] over [2]
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) tensor operand #0 needs one index for each dimension}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) tensor operand #0 names loop 0 twice}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0, d0] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) tensor operand #0 is read outside a dimension of size 8}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0, d1 + 1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) tensor operand #0 has an index that is no loop, constant or their sum}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0, d1 mod 2] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(3) must write each element of a result once}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    outs(%out[0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(3) indexes an operand of the epilogue by a reduced loop}}
  %0 = ftensor.kernel sum loops [4, 8] over [1]
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(4) must yield an element of each result}}
  %0 = ftensor.kernel map loops [4, 8]
    epilogue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a, %a : f32, f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(4) must yield two or more factors of one type}}
  %0 = ftensor.kernel dense loops [4, 8]
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(4) must yield two floats for each loop that it works over}}
  %0 = ftensor.kernel attention loops [4, 8, 3] over [2]
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(5) must have an epsilon just if it is a norm}}
  %0 = ftensor.kernel layer_norm loops [4, 8] over [1]
    prologue(%a = %x[d0, d1] : tensor<4x8xf32>) { ftensor.yield %a : f32 }
    epilogue(%n: f32) { ftensor.yield %n : f32 }
    outs(%out[d0, d1] : tensor<4x8xf32>)
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) turns 32 elements into 30}}
  %0 = ftensor.view %x [30] : tensor<4x8xf32> to tensor<30xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %out: tensor<4x8xf32>) {
  // expected-error @below {{(2) changes how elements are stored}}
  %0 = ftensor.view %x [32] : tensor<4x8xf32> to tensor<32xi32>
  return
}

// -----

func.func @range_of_a_buffer(%x: memref<4xf32>, %start: tensor<f32>) {
  // expected-error @below {{(1) mixes tensors and memrefs}}
  %low, %high = ftensor.range %x outs(%start, %start) : memref<4xf32>, tensor<f32> -> tensor<f32>, tensor<f32>
  return
}
