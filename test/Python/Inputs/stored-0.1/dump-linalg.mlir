#map = affine_map<() -> (96, 120)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<()[s0] -> (s0 * 18, s0 * 20 + 104)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map6 = affine_map<(d0, d1) -> (d0, d1)>
#map7 = affine_map<(d0, d1) -> (d1)>
module attributes {fuse.entries = {list = [{inputs = [{dims = ["rows", ""], name = "x", type = tensor<?x3xf32>}], kernels = [{backend = "generated", inputs = [0], kind = "dense", nodes = ["product", "biased", "activated"], outputs = [0], rules = ["epilogue"]}], name = "main", outputs = [{name = "y", type = tensor<?x2xf32>}], weights = {bytes = 192 : i64, copies = [{offset = 128 : i64, value = dense<[5.000000e-01, -2.000000e+01]> : tensor<2xf32>}], prepared_offsets = [0], sources = [dense<[[1.000000e+00, 2.000000e+00], [3.000000e+00, -4.000000e+00], [5.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>]}}], version = 1 : i64}, fuse.stage = "linalg", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
  func.func @main(%arg0: tensor<?x3xf32> {fuse.dims = ["rows", ""], fuse.name = "x"}) -> (tensor<?x2xf32> {fuse.name = "y"}) {
    %c0 = arith.constant 0 : index
    %0 = ftensor.weight at 0 : tensor<1x3x8xf32>
    %1 = ftensor.weight at 128 : tensor<2xf32>
    %dim = tensor.dim %arg0, %c0 : tensor<?x3xf32>
    %2 = ftensor.view %arg0 [%dim, 3] : tensor<?x3xf32> to tensor<?x3xf32>
    %3 = tensor.empty(%dim) : tensor<?x2xf32>
    %4 = call @dense(%dim, %2, %0, %1, %3) : (index, tensor<?x3xf32>, tensor<1x3x8xf32>, tensor<2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
    %5 = ftensor.view %4 [%dim, 2] : tensor<?x2xf32> to tensor<?x2xf32>
    return %5 : tensor<?x2xf32>
  }
  func.func @main_prepare(%arg0: tensor<3x2xf32>) -> tensor<1x3x8xf32> {
    %0 = tensor.empty() : tensor<1x3x8xf32>
    %1 = call @pack(%arg0, %0) : (tensor<3x2xf32>, tensor<1x3x8xf32>) -> tensor<1x3x8xf32>
    return %1 : tensor<1x3x8xf32>
  }
  func.func private @pack(%arg0: tensor<3x2xf32> {bufferization.writable = false}, %arg1: tensor<1x3x8xf32>) -> tensor<1x3x8xf32> attributes {fuse.work = #map} {
    %0 = linalg.generic {indexing_maps = [#map1], iterator_types = ["parallel", "parallel", "parallel"]} outs(%arg1 : tensor<1x3x8xf32>) {
    ^bb0(%out: f32):
      %1 = linalg.index 0 : index
      %c8 = arith.constant 8 : index
      %2 = arith.muli %1, %c8 : index
      %3 = linalg.index 2 : index
      %4 = arith.addi %2, %3 : index
      %c1 = arith.constant 1 : index
      %5 = arith.minui %4, %c1 : index
      %6 = linalg.index 1 : index
      %extracted = tensor.extract %arg0[%6, %5] : tensor<3x2xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x3x8xf32>
    return %0 : tensor<1x3x8xf32>
  }
  func.func private @dense(%arg0: index, %arg1: tensor<?x3xf32> {bufferization.writable = false}, %arg2: tensor<1x3x8xf32> {bufferization.writable = false, fuse.packed}, %arg3: tensor<2xf32> {bufferization.writable = false}, %arg4: tensor<?x2xf32>) -> tensor<?x2xf32> attributes {fuse.work = #map2} {
    %0 = ftensor.view %arg1 [%arg0, 3] : tensor<?x3xf32> to tensor<?x3xf32>
    %1 = tensor.empty() : tensor<3x2xf32>
    %unpack = linalg.unpack %arg2 outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [8] into %1 : tensor<1x3x8xf32> -> tensor<3x2xf32>
    %2 = tensor.empty(%arg0) : tensor<?x2xf32>
    %cst = arith.constant 0.000000e+00 : f32
    %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<?x2xf32>) -> tensor<?x2xf32>
    %4 = linalg.contract indexing_maps = [#map3, #map4, #map5] ins(%0, %unpack : tensor<?x3xf32>, tensor<3x2xf32>) outs(%3 : tensor<?x2xf32>) -> tensor<?x2xf32>
    %5 = ftensor.view %arg4 [%arg0, 2] : tensor<?x2xf32> to tensor<?x2xf32>
    %6 = linalg.generic {indexing_maps = [#map6, #map7, #map6], iterator_types = ["parallel", "parallel"]} ins(%4, %arg3 : tensor<?x2xf32>, tensor<2xf32>) outs(%5 : tensor<?x2xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %11 = arith.addf %in, %in_1 : f32
      %cst_2 = arith.constant 0.000000e+00 : f32
      %12 = arith.cmpf olt, %11, %cst_2 : f32
      %13 = arith.select %12, %cst_2, %11 : f32
      linalg.yield %13 : f32
    } -> tensor<?x2xf32>
    %c12 = arith.constant 12 : index
    %7 = arith.muli %arg0, %c12 : index
    %c6 = arith.constant 6 : index
    %8 = arith.muli %arg0, %c6 : index
    %c12_0 = arith.constant 12 : index
    %9 = arith.muli %arg0, %c12_0 : index
    %c8 = arith.constant 8 : index
    %10 = arith.muli %arg0, %c8 : index
    return %6 : tensor<?x2xf32>
  }
}

