// RUN: fuse-opt %s --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK: #ftensor.variants<loop = 0, up_to = [8], strategies = [#ftensor.scalar_strategy, #ftensor.map_strategy<tasks = [64], vector = [8]>]>
func.func @round_trip(%n: index, %x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = ftensor.kernel map loops [%n]
    epilogue(%a = %x[d0] : tensor<?xf32>) { ftensor.yield %a : f32 }
    outs(%x[d0] : tensor<?xf32>)
    {ftensor.strategy = #ftensor.variants<loop = 0, up_to = [8], strategies = [#ftensor.scalar_strategy, #ftensor.map_strategy<vector = [8], tasks = [64]>]>}
  return %0 : tensor<?xf32>
}

// -----
// expected-error @below {{'sizes' must be from 0}}
#a = #ftensor.level<loops [-1]>
// -----
// expected-error @below {{'vector' must be from 1}}
#a = #ftensor.schedule<from = 0, levels = [], vector = [0]>
// -----
// expected-error @below {{'[M, N, K]' must be a power of two up to 64, not 3}}
#a = #ftensor.micro_kernel<"multiply_add", [1, 8, 3], i8 * i8 -> i32>
// -----
// expected-error @below {{with K = 2 cannot add products of 'f16' and 'f16' to 'f32'}}
#a = #ftensor.micro_kernel<"multiply_add", [1, 8, 2], f16 * f16 -> f32>
// -----
// expected-error @below {{8 factors take more than 64 bits}}
#a = #ftensor.micro_kernel<"multiply_add", [1, 8, 8], i16 * i16 -> i32>
// -----
// expected-error @below {{'min_tiles' must be a power of two up to 2, not 4}}
#a = #ftensor.prefetch<min_tiles = 4, max_tiles = 2, streams = 1>
// -----
// expected-error @below {{'unroll' must be from 1 to 16, not 0}}
#a = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>, unroll = 0>
// -----
// expected-error @below {{'block' is for sums of floats}}
#a = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], i32 * i32 -> i32>, block = 8>
// -----
// expected-error @below {{'vector' may extend along at most 2 of the loops}}
#a = #ftensor.map_strategy<tasks = [0, 0, 0], vector = [2, 2, 2]>
// -----
// expected-error @below {{'accumulators' must be a power of two up to 16, not 3}}
#a = #ftensor.reduction_strategy<tasks = [0], accumulators = 3>
// -----
// expected-error @below {{only a copied factor has a 'vector'}}
#a = #ftensor.factor<packed f32, vector = [8]>
// -----
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>
// expected-error @below {{'tile' must hold whole micro-kernels of 1 x 8}}
#a = #ftensor.product_strategy<tile = [6, 4], task_rows = 6, lhs = <in_place f32>, rhs = [<packed f32>], inner_loop = #loop>
// -----
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>
// expected-error @below {{'lower_tiles' must be from 1 to 1, not 3}}
#a = #ftensor.product_strategy<tile = [6, 8], lower_tiles = [2, 3], task_rows = 6, lhs = <in_place f32>, rhs = [<packed f32>], inner_loop = #loop>
// -----
// expected-error @below {{'inner' must be from 1}}
#a = #ftensor.line_strategy<outer = 1, inner = 0>
// -----
// expected-error @below {{'sum_block' must be from 0}}
#a = #ftensor.scalar_strategy<sum_block = -1>
// -----
// expected-error @below {{the bounds in 'up_to' must ascend}}
#a = #ftensor.variants<loop = 0, up_to = [8, 8], strategies = [#ftensor.scalar_strategy, #ftensor.scalar_strategy, #ftensor.scalar_strategy]>

// -----

func.func @no_strategy(%n: index) {
  // expected-error @below {{has 4 : i64 as its strategy}}
  %0 = fgraph.iota [%n] {ftensor.strategy = 4} : tensor<?xf32>
  return
}

// -----

func.func @no_kernel(%x: tensor<4xf32>) {
  // expected-error @below {{takes no strategy}}
  %0 = math.exp %x {ftensor.strategy = #ftensor.scalar_strategy} : tensor<4xf32>
  return
}

// -----

func.func @too_many_sizes(%n: index) {
  // expected-error @below {{needs a size in 'tasks' for each of the loops [?]}}
  %0 = fgraph.iota [%n] {ftensor.strategy = #ftensor.map_strategy<tasks = [1, 1]>} : tensor<?xf32>
  return
}

// -----

func.func @another_kind(%n: index) {
  // expected-error @below {{has a strategy that is for cumsum, scatter and top_k}}
  %0 = fgraph.iota [%n] {ftensor.strategy = #ftensor.line_strategy<outer = 1, inner = 1>} : tensor<?xf32>
  return
}

// -----

func.func @split_row(%x: tensor<4x64xf32>, %out: tensor<4xf32>) {
  // expected-error @below {{must have 0 in 'tasks' for loop 1: a task takes whole rows}}
  %0 = ftensor.kernel sum loops [4, 64] over [1]
    prologue(%a = %x[d0, d1] : tensor<4x64xf32>) { ftensor.yield %a : f32 }
    epilogue(%sum: f32) { ftensor.yield %sum : f32 }
    outs(%out[d0] : tensor<4xf32>) {ftensor.strategy = #ftensor.reduction_strategy<tasks = [1, 8]>}
  return
}

// -----

func.func @static_variants(%x: tensor<4xf32>) {
  // expected-error @below {{has variants for loop 0, which is no dynamic loop of a kernel}}
  %0 = ftensor.kernel map loops [4]
    epilogue(%a = %x[d0] : tensor<4xf32>) { ftensor.yield %a : f32 }
    outs(%x[d0] : tensor<4xf32>)
    {ftensor.strategy = #ftensor.variants<loop = 0, up_to = [8], strategies = [#ftensor.scalar_strategy, #ftensor.scalar_strategy]>}
  return
}

// -----

func.func @vector_of_indices(%ids: tensor<9xi64>, %table: tensor<20x8xf32>, %out: tensor<9x8xf32>) {
  // expected-error @below {{has a 'vector' along loop 0, whose elements are not read consecutively}}
  %0 = ftensor.kernel gather loops [9, 8]
    prologue(%id = %ids[d0] : tensor<9xi64>) { ftensor.yield %id : i64 }
    table(%table[s0, d1] : tensor<20x8xf32>)
    epilogue(%found: f32) { ftensor.yield %found : f32 }
    outs(%out[d0, d1] : tensor<9x8xf32>)
    {ftensor.strategy = #ftensor.map_strategy<tasks = [0, 0], vector = [4, 1]>}
  return
}

// -----

!t = tensor<8x8xf32>
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>
func.func @packed_input(%x: !t) {
  // expected-error @below {{cannot pack a factor that is not a constant}}
  %0 = ftensor.kernel dense loops [8, 8, 8] over [2]
    prologue(%a = %x[d0, d2] : !t, %b = %x[d2, d1] : !t) { ftensor.yield %a, %b : f32, f32 }
    epilogue(%sum: f32) { ftensor.yield %sum : f32 }
    outs(%x[d0, d1] : !t)
    {ftensor.strategy = #ftensor.product_strategy<tile = [4, 8], task_rows = 8, lhs = <in_place f32>, rhs = [<packed f32>], inner_loop = #loop>}
  return
}

// -----

!t = tensor<8x8xf32>
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>
func.func @narrowed_weights(%x: !t) {
  %w = fgraph.constant dense<0.1> : !t
  // expected-error @below {{cannot multiply a right factor as 'f16'}}
  %0 = ftensor.kernel dense loops [8, 8, 8] over [2]
    prologue(%a = %x[d0, d2] : !t, %b = %w[d2, d1] : !t) { ftensor.yield %a, %b : f32, f32 }
    epilogue(%sum: f32) { ftensor.yield %sum : f32 }
    outs(%x[d0, d1] : !t)
    {ftensor.strategy = #ftensor.product_strategy<tile = [4, 8], task_rows = 8, lhs = <in_place f32>, rhs = [<packed f16>], inner_loop = #loop>}
  return
}

// -----

!t = tensor<7x7xf32>
#loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 2], bf16 * bf16 -> f32>>
func.func @odd_depth(%x: !t) {
  // expected-error @below {{cannot take the depth 2 terms at a time}}
  %0 = ftensor.kernel dense loops [7, 7, 7] over [2]
    prologue(%a = %x[d0, d2] : !t, %b = %x[d2, d1] : !t) { ftensor.yield %a, %b : f32, f32 }
    epilogue(%sum: f32) { ftensor.yield %sum : f32 }
    outs(%x[d0, d1] : !t)
    {ftensor.strategy = #ftensor.product_strategy<tile = [4, 8], task_rows = 8, lhs = <copied bf16>, rhs = [<copied bf16>], inner_loop = #loop>}
  return
}

// -----

func.func @shared_sum(%x: tensor<8xf32>, %out: tensor<f32>) {
  // expected-error @below {{cannot share a reduction among the tasks}}
  %0 = linalg.reduce { arith.addf } ins(%x : tensor<8xf32>) outs(%out : tensor<f32>) dimensions = [0]
      {ftensor.schedule = #ftensor.schedule<from = 0, levels = [<tasks [2]>]>}
  return
}

// -----

func.func @no_product(%x: f32) {
  // expected-error @below {{which is an #ftensor.inner_loop on a product}}
  %0 = math.exp %x {ftensor.inner_loop = #ftensor.inner_loop<micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>} : f32
  return
}

// -----

func.func @unequal_groups(%a: i32, %sum: i32) {
  // expected-error @below {{(1) needs groups of equally many elements}}
  %0 = ftensor.dot %a of i16, %a of i8, %sum : i32, i32, i32
  return
}

// -----

func.func @bytes_into_floats(%a: i32, %sum: f32) {
  // expected-error @below {{(2) cannot add products of 'i8' and 'i8' to 'f32'}}
  %0 = ftensor.dot %a of i8, %a of i8, %sum : i32, i32, f32
  return
}

// -----

// expected-error @below {{a 'block' of integers is one iteration}}
#a = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 2, unroll = 2>

// -----

// expected-error @below {{'block' must be from 1 to 16, not 17}}
#a = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 17>

// -----

#loop = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 4>
// expected-error @below {{'depth_block' must hold whole blocks of 4 steps}}
#a = #ftensor.product_strategy<tile = [4, 8], task_rows = 8, depth_block = 6, lhs = <copied ui8>, rhs = [<packed i8>], inner_loop = #loop>

// -----

#loop = #ftensor.inner_loop<micro_kernel = <"vpmaddubsw", [1, 8, 4], ui8 * i8 -> i32>, block = 4>
func.func @unknown_weights(%x: tensor<8x8xui8>, %w: tensor<8x8xi8>, %out: tensor<8x8xi32>) {
  // expected-error @below {{can sum a 'block' in 16 bits only if each right factor is one packed matrix}}
  %0 = ftensor.kernel dense loops [8, 8, 8] over [2]
    prologue(%a = %x[d0, d2] : tensor<8x8xui8>, %b = %w[d2, d1] : tensor<8x8xi8>) {
      %wide_a = fgraph.cast %a : ui8 -> i32
      %wide_b = fgraph.cast %b : i8 -> i32
      ftensor.yield %wide_a, %wide_b : i32, i32
    }
    epilogue(%sum: i32) { ftensor.yield %sum : i32 }
    outs(%out[d0, d1] : tensor<8x8xi32>)
    {ftensor.strategy = #ftensor.product_strategy<tile = [4, 8], task_rows = 8, lhs = <copied ui8>, rhs = [<copied i8>], inner_loop = #loop>}
  return
}

// -----

func.func @too_few_starts(%list: tensor<3xi32>, %groups: tensor<3x8xi32>) {
  // expected-error @below {{(1) needs one more start than it has panels}}
  %0 = ftensor.sparse_panels %list, %list, %groups : tensor<3xi32>, tensor<3xi32>, tensor<3x8xi32> -> tensor<3x5x8xi32>
  return
}

// -----

func.func @narrow_groups(%list: tensor<3xi32>, %groups: tensor<3x4xi32>) {
  // expected-error @below {{(2) needs a row of a panel for each step}}
  %0 = ftensor.sparse_panels %list, %list, %groups : tensor<3xi32>, tensor<3xi32>, tensor<3x4xi32> -> tensor<2x5x8xi32>
  return
}
