// What the graph cannot express stays whole, and the pipeline says why.

// RUN: fuse-opt %s --split-input-file --fuse-explain-unconverted --verify-diagnostics
// RUN: fuse-opt %s --split-input-file --fuse-transformer-pipeline --verify-diagnostics
// RUN: fuse-opt %s --split-input-file -o %t
// RUN: fuse-opt %s --split-input-file --fuse-tosa-to-graph --fuse-linalg-to-graph | diff - %t

func.func @unknown(%x: tensor<4x8xf32>) -> tensor<4x1xf32> {
  // expected-error @below {{Fuse cannot compile 'tosa.reduce_product': it has no counterpart among Fuse's operations. Run tosa-to-linalg first}}
  %0 = tosa.reduce_product %x {axis = 1 : i32} : (tensor<4x8xf32>) -> tensor<4x1xf32>
  return %0 : tensor<4x1xf32>
}

// -----

func.func @element_type(%x: tensor<4xf8E5M2>) -> tensor<4xf32> {
  // expected-error @below {{elements of type f8E5M2 are not supported. Use f16, bf16, f32 or f64}}
  %0 = tosa.cast %x : (tensor<4xf8E5M2>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @invalid_graph_op(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{Fuse cannot compile 'tosa.exp': it is not defined for tensor<4xi32>. Check}}
  %0 = tosa.exp %x : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// -----

// Plain loops run this one, so it is no error.
func.func @recurrence(%x: tensor<4x8xf32>, %start: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.reduce ins(%x : tensor<4x8xf32>) outs(%start : tensor<4xf32>) dimensions = [1]
    (%term: f32, %total: f32) {
      %grown = arith.mulf %term, %total : f32
      %next = arith.addf %grown, %total : f32
      linalg.yield %next : f32
    }
  return %0 : tensor<4xf32>
}

// -----

func.func @may_trap(%x: tensor<4x8xi32>, %start: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{it is no sum, maximum or minimum of terms}}
  %0 = linalg.reduce { arith.remsi } ins(%x : tensor<4x8xi32>) outs(%start : tensor<4xi32>) dimensions = [1]
  return %0 : tensor<4xi32>
}

// -----

func.func @scalar_op(%x: tensor<8xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{it uses 'math.cbrt', which has no counterpart among Fuse's operations. Split it}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (2 * i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%element: f32, %old: f32):
    %root = math.cbrt %element : f32
    linalg.yield %root : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @diagonal(%x: tensor<4xf32>, %rest: tensor<4x5xf32>) -> tensor<4x5xf32> {
  // expected-error @below {{it writes only a part of its result}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i + 1)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%rest : tensor<4x5xf32>) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  } -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

func.func private @log(f32)

func.func @side_effect(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{its body has a side effect in func.call}}
  %0 = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%element: f32, %old: f32) {
    func.call @log(%element) : (f32) -> ()
    linalg.yield %element : f32
  }
  return %0 : tensor<4xf32>
}

// -----

func.func @index_elements(%x: tensor<4xi32>) -> tensor<4xindex> {
  // expected-error @below {{'arith.index_cast': elements of type index are not supported. Use i64 for the elements of tensors}}
  %0 = arith.index_cast %x : tensor<4xi32> to tensor<4xindex>
  return %0 : tensor<4xindex>
}

// -----

func.func @narrow_integers(%x: tensor<4xi4>) -> tensor<4xi4> {
  // expected-error @below {{elements of type i4 are not supported. Use integers of 8, 16, 32 or 64 bits}}
  %0 = arith.addi %x, %x : tensor<4xi4>
  return %0 : tensor<4xi4>
}

// -----

func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @below {{'math.exp': tensor<*xf32> has no rank. Give each tensor a rank}}
  %0 = math.exp %x : tensor<*xf32>
  return %0 : tensor<*xf32>
}

// -----

// expected-error @below {{argument 0 of @encoding: tensor<4xf32, "blocked"> has an encoding. Convert it}}
func.func @encoding(%x: tensor<4xf32, "blocked">) -> tensor<4xf32, "blocked"> {
  return %x : tensor<4xf32, "blocked">
}

// -----

// expected-error @below {{elements of type complex<f32> are not supported. Keep the real and the imaginary parts}}
func.func @complex(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  return %x : tensor<4xcomplex<f32>>
}

// -----

func.func @sparse_elements() -> tensor<4xf32> {
  // expected-error @below {{'arith.constant': its elements are not dense. Write them as dense<...>}}
  %0 = arith.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @stride_of_zero(%x: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @below {{'tensor.extract_slice': it has a stride of 0, or reaches outside tensor<4xf32>. Correct}}
  %0 = tensor.extract_slice %x[0] [2] [0] : tensor<4xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @memory_space() -> tensor<4xf32> {
  // expected-error @below {{it asks for a memory space. Remove the attribute memory_space}}
  %0 = bufferization.alloc_tensor() {memory_space = 1 : i64} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
