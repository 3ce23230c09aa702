// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @two_columns(%rows: tensor<5x8xf32>, %spans: tensor<2x2xi64>) {
  // expected-error @below {{(1) needs spans of three columns}}
  %0 = ftensor.from_packed %rows, %spans : tensor<5x8xf32>, tensor<2x2xi64> to tensor<2x4x8xf32>
  return
}

// -----

func.func @returned(%rows: tensor<5x8xf32>, %spans: tensor<2x3xi64>) -> tensor<2x4x8xf32> {
  // expected-error @below {{(2) is read by an op that needs it in memory}}
  %0 = ftensor.from_packed %rows, %spans : tensor<5x8xf32>, tensor<2x3xi64> to tensor<2x4x8xf32>
  return %0 : tensor<2x4x8xf32>
}

// -----

func.func @no_attention(%x: tensor<2x4x8xf32>, %spans: tensor<2x3xi64>, %rows: index) {
  // expected-error @below {{(2) must read attention whose queries are packed}}
  %0 = ftensor.to_packed %x, %spans rows %rows : tensor<2x4x8xf32>, tensor<2x3xi64> to tensor<?x8xf32>
  return
}

// -----

func.func @keys_first(%rows: tensor<5x8xf32>, %spans: tensor<2x3xi64>, %scores: tensor<2x4xf32>) {
  // expected-error @below {{(3) must be indexed by the batch and then by the keys}}
  %values = ftensor.from_packed %rows, %spans : tensor<5x8xf32>, tensor<2x3xi64> to tensor<4x2x8xf32>
  %empty = tensor.empty() : tensor<2x8xf32>
  %y = ftensor.kernel attention loops [2, 8, 4] over [2]
    prologue(%s = %scores[d0, d2] : tensor<2x4xf32>, %v = %values[d2, d0, d1] : tensor<4x2x8xf32>) {
      ftensor.yield %s, %v : f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%empty[d0, d1] : tensor<2x8xf32>)
  return
}

// -----

func.func @padded_result(%rows: tensor<5x8xf32>, %spans: tensor<2x3xi64>) {
  // expected-error @below {{(4) needs the results packed just if the queries are}}
  %x = ftensor.from_packed %rows, %spans : tensor<5x8xf32>, tensor<2x3xi64> to tensor<2x4x8xf32>
  %empty = tensor.empty() : tensor<2x4x8xf32>
  %y = ftensor.kernel attention loops [2, 4, 8, 4, 8] over [3, 4]
    prologue(%s: f32, %v = %x[d0, d3, d2] : tensor<2x4x8xf32>, %q = %x[d0, d1, d4] : tensor<2x4x8xf32>,
             %k = %x[d0, d3, d4] : tensor<2x4x8xf32>) {
      ftensor.yield %s, %v, %q, %k : f32, f32, f32, f32
    }
    epilogue(%mean: f32) {
      ftensor.yield %mean : f32
    }
    outs(%empty[d0, d1, d2] : tensor<2x4x8xf32>)
  return
}
