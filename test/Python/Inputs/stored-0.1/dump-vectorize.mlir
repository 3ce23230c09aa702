#map = affine_map<() -> (96, 120)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<()[s0] -> (s0 * 18, s0 * 20 + 104)>
#map3 = affine_map<(d0)[s0] -> (-d0 + s0, 264)>
#map4 = affine_map<()[s0] -> ((s0 floordiv 12) * 12)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map8 = affine_map<(d0)[s0] -> (-d0 + s0)>
#map9 = affine_map<(d0)[s0] -> (((-d0 + s0) floordiv 2) * 2)>
#map10 = affine_map<(d0, d1)[s0] -> (-d0 - d1 + s0)>
module attributes {fuse.entries = {list = [{inputs = [{dims = ["rows", ""], name = "x", type = tensor<?x3xf32>}], kernels = [{backend = "generated", inputs = [0], kind = "dense", nodes = ["product", "biased", "activated"], outputs = [0], rules = ["epilogue"]}], name = "main", outputs = [{name = "y", type = tensor<?x2xf32>}], weights = {bytes = 192 : i64, copies = [{offset = 128 : i64, value = dense<[5.000000e-01, -2.000000e+01]> : tensor<2xf32>}], prepared_offsets = [0], sources = [dense<[[1.000000e+00, 2.000000e+00], [3.000000e+00, -4.000000e+00], [5.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>]}}], version = 1 : i64}, fuse.stage = "vectorize", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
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
    %cst = arith.constant dense<0.000000e+00> : vector<1x2xf32>
    %cst_0 = arith.constant dense<0.000000e+00> : vector<2x2xf32>
    %cst_1 = arith.constant dense<0.000000e+00> : vector<2xf32>
    %cst_2 = arith.constant dense<0.000000e+00> : vector<12x2xf32>
    %cst_3 = arith.constant 0.000000e+00 : f32
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c12 = arith.constant 12 : index
    %c0 = arith.constant 0 : index
    %0 = ftensor.view %arg1 [%arg0, 3] : tensor<?x3xf32> to tensor<?x3xf32>
    %1 = ftensor.view %arg4 [%arg0, 2] : tensor<?x2xf32> to tensor<?x2xf32>
    %2 = scf.forall (%arg5) = (0) to (%arg0) step (264) shared_outs(%arg6 = %1) -> (tensor<?x2xf32>) {
      %3 = affine.min #map3(%arg5)[%arg0]
      %extracted_slice = tensor.extract_slice %0[%arg5, 0] [%3, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
      %extracted_slice_4 = tensor.extract_slice %arg6[%arg5, 0] [%3, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
      %4 = affine.apply #map4()[%3]
      %5 = tensor.empty() : tensor<12x2xf32>
      %6 = vector.transfer_read %arg3[%c0], %cst_3 {in_bounds = [true]} : tensor<2xf32>, vector<2xf32>
      %7 = scf.for %arg7 = %c0 to %4 step %c12 iter_args(%arg8 = %extracted_slice_4) -> (tensor<?x2xf32>) {
        %extracted_slice_5 = tensor.extract_slice %extracted_slice[%arg7, 0] [12, 3] [1, 1] : tensor<?x3xf32> to tensor<12x3xf32>
        %11 = scf.for %arg9 = %c0 to %c3 step %c1 iter_args(%arg10 = %cst_2) -> (vector<12x2xf32>) {
          %extracted_slice_7 = tensor.extract_slice %extracted_slice_5[0, %arg9] [12, 1] [1, 1] : tensor<12x3xf32> to tensor<12x1xf32>
          %extracted_slice_8 = tensor.extract_slice %arg2[0, %arg9, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
          %14 = vector.transfer_read %extracted_slice_7[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<12x1xf32>, vector<12x1xf32>
          %15 = vector.transfer_read %extracted_slice_8[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<1x2xf32>, vector<1x2xf32>
          %16 = vector.contract {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %14, %15, %arg10 : vector<12x1xf32>, vector<1x2xf32> into vector<12x2xf32>
          scf.yield %16 : vector<12x2xf32>
        }
        %12 = vector.transfer_write %11, %5[%c0, %c0] {in_bounds = [true, true]} : vector<12x2xf32>, tensor<12x2xf32>
        %extracted_slice_6 = tensor.extract_slice %arg8[%arg7, 0] [12, 2] [1, 1] : tensor<?x2xf32> to tensor<12x2xf32>
        %13 = scf.for %arg9 = %c0 to %c12 step %c1 iter_args(%arg10 = %extracted_slice_6) -> (tensor<12x2xf32>) {
          %extracted_slice_7 = tensor.extract_slice %12[%arg9, 0] [1, 2] [1, 1] : tensor<12x2xf32> to tensor<1x2xf32>
          %extracted_slice_8 = tensor.extract_slice %arg10[%arg9, 0] [1, 2] [1, 1] : tensor<12x2xf32> to tensor<1x2xf32>
          %extracted_slice_9 = tensor.extract_slice %extracted_slice_7[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
          %extracted_slice_10 = tensor.extract_slice %extracted_slice_8[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
          %14 = vector.transfer_read %extracted_slice_9[%c0], %cst_3 {in_bounds = [true]} : tensor<2xf32>, vector<2xf32>
          %15 = arith.addf %14, %6 : vector<2xf32>
          %16 = arith.cmpf olt, %15, %cst_1 : vector<2xf32>
          %17 = arith.select %16, %cst_1, %15 : vector<2xi1>, vector<2xf32>
          %18 = vector.transfer_write %17, %extracted_slice_10[%c0] {in_bounds = [true]} : vector<2xf32>, tensor<2xf32>
          %inserted_slice_11 = tensor.insert_slice %18 into %extracted_slice_8[0, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<1x2xf32>
          %inserted_slice_12 = tensor.insert_slice %inserted_slice_11 into %arg10[%arg9, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<12x2xf32>
          scf.yield %inserted_slice_12 : tensor<12x2xf32>
        }
        %inserted_slice = tensor.insert_slice %13 into %arg8[%arg7, 0] [12, 2] [1, 1] : tensor<12x2xf32> into tensor<?x2xf32>
        scf.yield %inserted_slice : tensor<?x2xf32>
      }
      %8 = tensor.empty() : tensor<2x2xf32>
      %9 = tensor.empty() : tensor<1x2xf32>
      %10 = scf.for %arg7 = %4 to %3 step %c12 iter_args(%arg8 = %7) -> (tensor<?x2xf32>) {
        %11 = affine.apply #map8(%arg7)[%3]
        %extracted_slice_5 = tensor.extract_slice %extracted_slice[%arg7, 0] [%11, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
        %extracted_slice_6 = tensor.extract_slice %arg8[%arg7, 0] [%11, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
        %12 = affine.apply #map9(%arg7)[%3]
        %13 = scf.for %arg9 = %c0 to %12 step %c2 iter_args(%arg10 = %extracted_slice_6) -> (tensor<?x2xf32>) {
          %extracted_slice_7 = tensor.extract_slice %extracted_slice_5[%arg9, 0] [2, 3] [1, 1] : tensor<?x3xf32> to tensor<2x3xf32>
          %15 = scf.for %arg11 = %c0 to %c3 step %c1 iter_args(%arg12 = %cst_0) -> (vector<2x2xf32>) {
            %extracted_slice_10 = tensor.extract_slice %extracted_slice_7[0, %arg11] [2, 1] [1, 1] : tensor<2x3xf32> to tensor<2x1xf32>
            %extracted_slice_11 = tensor.extract_slice %arg2[0, %arg11, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
            %18 = vector.transfer_read %extracted_slice_10[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<2x1xf32>, vector<2x1xf32>
            %19 = vector.transfer_read %extracted_slice_11[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<1x2xf32>, vector<1x2xf32>
            %20 = vector.contract {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %18, %19, %arg12 : vector<2x1xf32>, vector<1x2xf32> into vector<2x2xf32>
            scf.yield %20 : vector<2x2xf32>
          }
          %16 = vector.transfer_write %15, %8[%c0, %c0] {in_bounds = [true, true]} : vector<2x2xf32>, tensor<2x2xf32>
          %extracted_slice_8 = tensor.extract_slice %arg10[%arg9, 0] [2, 2] [1, 1] : tensor<?x2xf32> to tensor<2x2xf32>
          %17 = scf.for %arg11 = %c0 to %c2 step %c1 iter_args(%arg12 = %extracted_slice_8) -> (tensor<2x2xf32>) {
            %extracted_slice_10 = tensor.extract_slice %16[%arg11, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
            %extracted_slice_11 = tensor.extract_slice %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<2x2xf32> to tensor<1x2xf32>
            %extracted_slice_12 = tensor.extract_slice %extracted_slice_10[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
            %extracted_slice_13 = tensor.extract_slice %extracted_slice_11[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
            %18 = vector.transfer_read %extracted_slice_12[%c0], %cst_3 {in_bounds = [true]} : tensor<2xf32>, vector<2xf32>
            %19 = arith.addf %18, %6 : vector<2xf32>
            %20 = arith.cmpf olt, %19, %cst_1 : vector<2xf32>
            %21 = arith.select %20, %cst_1, %19 : vector<2xi1>, vector<2xf32>
            %22 = vector.transfer_write %21, %extracted_slice_13[%c0] {in_bounds = [true]} : vector<2xf32>, tensor<2xf32>
            %inserted_slice_14 = tensor.insert_slice %22 into %extracted_slice_11[0, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<1x2xf32>
            %inserted_slice_15 = tensor.insert_slice %inserted_slice_14 into %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<2x2xf32>
            scf.yield %inserted_slice_15 : tensor<2x2xf32>
          }
          %inserted_slice_9 = tensor.insert_slice %17 into %arg10[%arg9, 0] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<?x2xf32>
          scf.yield %inserted_slice_9 : tensor<?x2xf32>
        }
        %14 = scf.for %arg9 = %12 to %11 step %c2 iter_args(%arg10 = %13) -> (tensor<?x2xf32>) {
          %15 = affine.apply #map10(%arg9, %arg7)[%3]
          %extracted_slice_7 = tensor.extract_slice %extracted_slice_5[%arg9, 0] [%15, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
          %extracted_slice_8 = tensor.extract_slice %arg10[%arg9, 0] [%15, 2] [1, 1] : tensor<?x2xf32> to tensor<?x2xf32>
          %16 = scf.for %arg11 = %c0 to %15 step %c1 iter_args(%arg12 = %extracted_slice_8) -> (tensor<?x2xf32>) {
            %extracted_slice_10 = tensor.extract_slice %extracted_slice_7[%arg11, 0] [1, 3] [1, 1] : tensor<?x3xf32> to tensor<1x3xf32>
            %17 = scf.for %arg13 = %c0 to %c3 step %c1 iter_args(%arg14 = %cst) -> (vector<1x2xf32>) {
              %extracted_slice_16 = tensor.extract_slice %extracted_slice_10[0, %arg13] [1, 1] [1, 1] : tensor<1x3xf32> to tensor<1x1xf32>
              %extracted_slice_17 = tensor.extract_slice %arg2[0, %arg13, 0] [1, 1, 2] [1, 1, 1] : tensor<1x3x8xf32> to tensor<1x2xf32>
              %24 = vector.transfer_read %extracted_slice_16[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<1x1xf32>, vector<1x1xf32>
              %25 = vector.transfer_read %extracted_slice_17[%c0, %c0], %cst_3 {in_bounds = [true, true]} : tensor<1x2xf32>, vector<1x2xf32>
              %26 = vector.contract {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %24, %25, %arg14 : vector<1x1xf32>, vector<1x2xf32> into vector<1x2xf32>
              scf.yield %26 : vector<1x2xf32>
            }
            %18 = vector.transfer_write %17, %9[%c0, %c0] {in_bounds = [true, true]} : vector<1x2xf32>, tensor<1x2xf32>
            %extracted_slice_11 = tensor.extract_slice %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<?x2xf32> to tensor<1x2xf32>
            %extracted_slice_12 = tensor.extract_slice %18[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
            %extracted_slice_13 = tensor.extract_slice %extracted_slice_11[0, 0] [1, 2] [1, 1] : tensor<1x2xf32> to tensor<2xf32>
            %19 = vector.transfer_read %extracted_slice_12[%c0], %cst_3 {in_bounds = [true]} : tensor<2xf32>, vector<2xf32>
            %20 = arith.addf %19, %6 : vector<2xf32>
            %21 = arith.cmpf olt, %20, %cst_1 : vector<2xf32>
            %22 = arith.select %21, %cst_1, %20 : vector<2xi1>, vector<2xf32>
            %23 = vector.transfer_write %22, %extracted_slice_13[%c0] {in_bounds = [true]} : vector<2xf32>, tensor<2xf32>
            %inserted_slice_14 = tensor.insert_slice %23 into %extracted_slice_11[0, 0] [1, 2] [1, 1] : tensor<2xf32> into tensor<1x2xf32>
            %inserted_slice_15 = tensor.insert_slice %inserted_slice_14 into %arg12[%arg11, 0] [1, 2] [1, 1] : tensor<1x2xf32> into tensor<?x2xf32>
            scf.yield %inserted_slice_15 : tensor<?x2xf32>
          }
          %inserted_slice_9 = tensor.insert_slice %16 into %arg10[%arg9, 0] [%15, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
          scf.yield %inserted_slice_9 : tensor<?x2xf32>
        }
        %inserted_slice = tensor.insert_slice %14 into %arg8[%arg7, 0] [%11, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
        scf.yield %inserted_slice : tensor<?x2xf32>
      }
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %10 into %arg6[%arg5, 0] [%3, 2] [1, 1] : tensor<?x2xf32> into tensor<?x2xf32>
      }
    }
    return %2 : tensor<?x2xf32>
  }
}

