#map = affine_map<()[s0] -> (s0 * 18)>
#map1 = affine_map<()[s0] -> (s0 * 20 + 104)>
#map2 = affine_map<() -> (96, 120)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map4 = affine_map<()[s0] -> (s0 * 18, s0 * 20 + 104)>
#map5 = affine_map<(d0)[s0] -> (-d0 + s0, 264)>
#map6 = affine_map<()[s0] -> ((s0 floordiv 12) * 12)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map8 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map9 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map10 = affine_map<(d0)[s0] -> (-d0 + s0)>
#map11 = affine_map<(d0)[s0] -> (((-d0 + s0) floordiv 2) * 2)>
#map12 = affine_map<(d0, d1)[s0] -> (-d0 - d1 + s0)>
module attributes {fuse.entries = {list = [{inputs = [{dims = ["rows", ""], name = "x", type = tensor<?x3xf32>}], kernels = [{backend = "generated", inputs = [0], kind = "dense", nodes = ["product", "biased", "activated"], outputs = [0], rules = ["epilogue"]}], name = "main", outputs = [{name = "y", type = tensor<?x2xf32>}], weights = {bytes = 192 : i64, copies = [{offset = 128 : i64, value = dense<[5.000000e-01, -2.000000e+01]> : tensor<2xf32>}], prepared_offsets = [0], sources = [dense<[[1.000000e+00, 2.000000e+00], [3.000000e+00, -4.000000e+00], [5.000000e+00, 6.000000e+00]]> : tensor<3x2xf32>]}}], version = 1 : i64}, fuse.stage = "bufferize", fuse.target = {cpu = "x86-64-v3", features = "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave", l1_bytes = 32768 : i64, l2_bytes = 524288 : i64, triple = "x86_64-pc-linux-gnu", vector_bytes = 32 : i64, vector_registers = 16 : i64}, fuse.threads = 2 : i64} {
  func.func @main(%arg0: memref<?x3xf32> {fuse.dims = ["rows", ""], fuse.name = "x"}) {
    %c2 = arith.constant 2 : index
    %c264 = arith.constant 264 : index
    %c0 = arith.constant 0 : index
    %dim = memref.dim %arg0, %c0 : memref<?x3xf32>
    %0 = arith.ceildivui %dim, %c264 : index
    %1 = affine.apply #map()[%dim]
    %2 = affine.apply #map1()[%dim]
    %3 = ftensor.output 0 [%dim, %c2] : memref<?xi8>
    %4 = ftensor.workspace %c0 scratch %c0 : memref<?xi8>
    %5 = ftensor.weight at 0 : memref<1x3x8xf32>
    %6 = ftensor.weight at 128 : memref<2xf32>
    %reinterpret_cast = memref.reinterpret_cast %arg0 to offset: [0], sizes: [%dim, 3], strides: [3, 1] : memref<?x3xf32> to memref<?x3xf32>
    %view = memref.view %3[%c0][%dim] : memref<?xi8> to memref<?x2xf32>
    ftensor.launch @dense(%dim, %reinterpret_cast, %5, %6, %view) tasks %0 scratch %c0 flops %1 bytes %2 : index, memref<?x3xf32>, memref<1x3x8xf32>, memref<2xf32>, memref<?x2xf32>
    return
  }
  func.func @main_prepare(%arg0: memref<3x2xf32>) {
    %c120 = arith.constant 120 : index
    %c96 = arith.constant 96 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c8 = arith.constant 8 : index
    %0 = ftensor.output 0 [%c1, %c3, %c8] : memref<?xi8>
    %1 = ftensor.workspace %c0 scratch %c0 : memref<?xi8>
    %view = memref.view %0[%c0][] : memref<?xi8> to memref<1x3x8xf32>
    ftensor.launch @pack(%arg0, %view) tasks %c1 scratch %c0 flops %c96 bytes %c120 : memref<3x2xf32>, memref<1x3x8xf32>
    return
  }
  func.func private @pack(%arg0: memref<3x2xf32>, %arg1: memref<1x3x8xf32>, %arg2: index, %arg3: memref<?xi8>) attributes {fuse.work = #map2} {
    %c1 = arith.constant 1 : index
    linalg.generic {indexing_maps = [#map3], iterator_types = ["parallel", "parallel", "parallel"]} outs(%arg1 : memref<1x3x8xf32>) {
    ^bb0(%out: f32):
      %0 = linalg.index 2 : index
      %1 = arith.minui %0, %c1 : index
      %2 = linalg.index 1 : index
      %3 = memref.load %arg0[%2, %1] : memref<3x2xf32>
      linalg.yield %3 : f32
    }
    return
  }
  func.func private @dense(%arg0: index, %arg1: memref<?x3xf32>, %arg2: memref<1x3x8xf32> {fuse.packed}, %arg3: memref<2xf32>, %arg4: memref<?x2xf32>, %arg5: index, %arg6: memref<?xi8>) attributes {fuse.work = #map4} {
    %alloca = memref.alloca() {alignment = 64 : i64} : memref<12x2xf32>
    %alloca_0 = memref.alloca() {alignment = 64 : i64} : memref<2x2xf32>
    %alloca_1 = memref.alloca() {alignment = 64 : i64} : memref<1x2xf32>
    %cst = arith.constant dense<0.000000e+00> : vector<1x2xf32>
    %cst_2 = arith.constant dense<0.000000e+00> : vector<2x2xf32>
    %cst_3 = arith.constant dense<0.000000e+00> : vector<2xf32>
    %cst_4 = arith.constant dense<0.000000e+00> : vector<12x2xf32>
    %cst_5 = arith.constant 0.000000e+00 : f32
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c12 = arith.constant 12 : index
    %c0 = arith.constant 0 : index
    %reinterpret_cast = memref.reinterpret_cast %arg1 to offset: [0], sizes: [%arg0, 3], strides: [3, 1] : memref<?x3xf32> to memref<?x3xf32>
    %reinterpret_cast_6 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [%arg0, 2], strides: [2, 1] : memref<?x2xf32> to memref<?x2xf32>
    %c264 = arith.constant 264 : index
    %0 = arith.ceildivui %arg0, %c264 : index
    %1 = arith.muli %arg5, %c264 : index
    %2 = arith.addi %c0, %1 : index
    %3 = affine.min #map5(%2)[%arg0]
    %subview = memref.subview %reinterpret_cast[%2, 0] [%3, 3] [1, 1] : memref<?x3xf32> to memref<?x3xf32, strided<[3, 1], offset: ?>>
    %subview_7 = memref.subview %reinterpret_cast_6[%2, 0] [%3, 2] [1, 1] : memref<?x2xf32> to memref<?x2xf32, strided<[2, 1], offset: ?>>
    %4 = affine.apply #map6()[%3]
    %5 = vector.transfer_read %arg3[%c0], %cst_5 {in_bounds = [true]} : memref<2xf32>, vector<2xf32>
    scf.for %arg7 = %c0 to %4 step %c12 {
      %subview_8 = memref.subview %subview[%arg7, 0] [12, 3] [1, 1] : memref<?x3xf32, strided<[3, 1], offset: ?>> to memref<12x3xf32, strided<[3, 1], offset: ?>>
      %6 = scf.for %arg8 = %c0 to %c3 step %c1 iter_args(%arg9 = %cst_4) -> (vector<12x2xf32>) {
        %subview_10 = memref.subview %subview_8[0, %arg8] [12, 1] [1, 1] : memref<12x3xf32, strided<[3, 1], offset: ?>> to memref<12x1xf32, strided<[3, 1], offset: ?>>
        %subview_11 = memref.subview %arg2[0, %arg8, 0] [1, 1, 2] [1, 1, 1] : memref<1x3x8xf32> to memref<1x2xf32, strided<[24, 1], offset: ?>>
        %7 = vector.transfer_read %subview_10[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<12x1xf32, strided<[3, 1], offset: ?>>, vector<12x1xf32>
        %8 = vector.transfer_read %subview_11[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<1x2xf32, strided<[24, 1], offset: ?>>, vector<1x2xf32>
        %9 = vector.contract {indexing_maps = [#map7, #map8, #map9], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %7, %8, %arg9 : vector<12x1xf32>, vector<1x2xf32> into vector<12x2xf32>
        scf.yield %9 : vector<12x2xf32>
      }
      vector.transfer_write %6, %alloca[%c0, %c0] {in_bounds = [true, true]} : vector<12x2xf32>, memref<12x2xf32>
      %subview_9 = memref.subview %subview_7[%arg7, 0] [12, 2] [1, 1] : memref<?x2xf32, strided<[2, 1], offset: ?>> to memref<12x2xf32, strided<[2, 1], offset: ?>>
      scf.for %arg8 = %c0 to %c12 step %c1 {
        %subview_10 = memref.subview %alloca[%arg8, 0] [1, 2] [1, 1] : memref<12x2xf32> to memref<1x2xf32, strided<[2, 1], offset: ?>>
        %subview_11 = memref.subview %subview_9[%arg8, 0] [1, 2] [1, 1] : memref<12x2xf32, strided<[2, 1], offset: ?>> to memref<1x2xf32, strided<[2, 1], offset: ?>>
        %subview_12 = memref.subview %subview_10[0, 0] [1, 2] [1, 1] : memref<1x2xf32, strided<[2, 1], offset: ?>> to memref<2xf32, strided<[1], offset: ?>>
        %subview_13 = memref.subview %subview_11[0, 0] [1, 2] [1, 1] : memref<1x2xf32, strided<[2, 1], offset: ?>> to memref<2xf32, strided<[1], offset: ?>>
        %7 = vector.transfer_read %subview_12[%c0], %cst_5 {in_bounds = [true]} : memref<2xf32, strided<[1], offset: ?>>, vector<2xf32>
        %8 = arith.addf %7, %5 : vector<2xf32>
        %9 = arith.cmpf olt, %8, %cst_3 : vector<2xf32>
        %10 = arith.select %9, %cst_3, %8 : vector<2xi1>, vector<2xf32>
        vector.transfer_write %10, %subview_13[%c0] {in_bounds = [true]} : vector<2xf32>, memref<2xf32, strided<[1], offset: ?>>
      }
    }
    scf.for %arg7 = %4 to %3 step %c12 {
      %6 = affine.apply #map10(%arg7)[%3]
      %subview_8 = memref.subview %subview[%arg7, 0] [%6, 3] [1, 1] : memref<?x3xf32, strided<[3, 1], offset: ?>> to memref<?x3xf32, strided<[3, 1], offset: ?>>
      %subview_9 = memref.subview %subview_7[%arg7, 0] [%6, 2] [1, 1] : memref<?x2xf32, strided<[2, 1], offset: ?>> to memref<?x2xf32, strided<[2, 1], offset: ?>>
      %7 = affine.apply #map11(%arg7)[%3]
      scf.for %arg8 = %c0 to %7 step %c2 {
        %subview_10 = memref.subview %subview_8[%arg8, 0] [2, 3] [1, 1] : memref<?x3xf32, strided<[3, 1], offset: ?>> to memref<2x3xf32, strided<[3, 1], offset: ?>>
        %8 = scf.for %arg9 = %c0 to %c3 step %c1 iter_args(%arg10 = %cst_2) -> (vector<2x2xf32>) {
          %subview_12 = memref.subview %subview_10[0, %arg9] [2, 1] [1, 1] : memref<2x3xf32, strided<[3, 1], offset: ?>> to memref<2x1xf32, strided<[3, 1], offset: ?>>
          %subview_13 = memref.subview %arg2[0, %arg9, 0] [1, 1, 2] [1, 1, 1] : memref<1x3x8xf32> to memref<1x2xf32, strided<[24, 1], offset: ?>>
          %9 = vector.transfer_read %subview_12[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<2x1xf32, strided<[3, 1], offset: ?>>, vector<2x1xf32>
          %10 = vector.transfer_read %subview_13[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<1x2xf32, strided<[24, 1], offset: ?>>, vector<1x2xf32>
          %11 = vector.contract {indexing_maps = [#map7, #map8, #map9], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %9, %10, %arg10 : vector<2x1xf32>, vector<1x2xf32> into vector<2x2xf32>
          scf.yield %11 : vector<2x2xf32>
        }
        vector.transfer_write %8, %alloca_0[%c0, %c0] {in_bounds = [true, true]} : vector<2x2xf32>, memref<2x2xf32>
        %subview_11 = memref.subview %subview_9[%arg8, 0] [2, 2] [1, 1] : memref<?x2xf32, strided<[2, 1], offset: ?>> to memref<2x2xf32, strided<[2, 1], offset: ?>>
        scf.for %arg9 = %c0 to %c2 step %c1 {
          %subview_12 = memref.subview %alloca_0[%arg9, 0] [1, 2] [1, 1] : memref<2x2xf32> to memref<1x2xf32, strided<[2, 1], offset: ?>>
          %subview_13 = memref.subview %subview_11[%arg9, 0] [1, 2] [1, 1] : memref<2x2xf32, strided<[2, 1], offset: ?>> to memref<1x2xf32, strided<[2, 1], offset: ?>>
          %subview_14 = memref.subview %subview_12[0, 0] [1, 2] [1, 1] : memref<1x2xf32, strided<[2, 1], offset: ?>> to memref<2xf32, strided<[1], offset: ?>>
          %subview_15 = memref.subview %subview_13[0, 0] [1, 2] [1, 1] : memref<1x2xf32, strided<[2, 1], offset: ?>> to memref<2xf32, strided<[1], offset: ?>>
          %9 = vector.transfer_read %subview_14[%c0], %cst_5 {in_bounds = [true]} : memref<2xf32, strided<[1], offset: ?>>, vector<2xf32>
          %10 = arith.addf %9, %5 : vector<2xf32>
          %11 = arith.cmpf olt, %10, %cst_3 : vector<2xf32>
          %12 = arith.select %11, %cst_3, %10 : vector<2xi1>, vector<2xf32>
          vector.transfer_write %12, %subview_15[%c0] {in_bounds = [true]} : vector<2xf32>, memref<2xf32, strided<[1], offset: ?>>
        }
      }
      scf.for %arg8 = %7 to %6 step %c2 {
        %8 = affine.apply #map12(%arg8, %arg7)[%3]
        %subview_10 = memref.subview %subview_8[%arg8, 0] [%8, 3] [1, 1] : memref<?x3xf32, strided<[3, 1], offset: ?>> to memref<?x3xf32, strided<[3, 1], offset: ?>>
        %subview_11 = memref.subview %subview_9[%arg8, 0] [%8, 2] [1, 1] : memref<?x2xf32, strided<[2, 1], offset: ?>> to memref<?x2xf32, strided<[2, 1], offset: ?>>
        scf.for %arg9 = %c0 to %8 step %c1 {
          %subview_12 = memref.subview %subview_10[%arg9, 0] [1, 3] [1, 1] : memref<?x3xf32, strided<[3, 1], offset: ?>> to memref<1x3xf32, strided<[3, 1], offset: ?>>
          %9 = scf.for %arg10 = %c0 to %c3 step %c1 iter_args(%arg11 = %cst) -> (vector<1x2xf32>) {
            %subview_16 = memref.subview %subview_12[0, %arg10] [1, 1] [1, 1] : memref<1x3xf32, strided<[3, 1], offset: ?>> to memref<1x1xf32, strided<[3, 1], offset: ?>>
            %subview_17 = memref.subview %arg2[0, %arg10, 0] [1, 1, 2] [1, 1, 1] : memref<1x3x8xf32> to memref<1x2xf32, strided<[24, 1], offset: ?>>
            %14 = vector.transfer_read %subview_16[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<1x1xf32, strided<[3, 1], offset: ?>>, vector<1x1xf32>
            %15 = vector.transfer_read %subview_17[%c0, %c0], %cst_5 {in_bounds = [true, true]} : memref<1x2xf32, strided<[24, 1], offset: ?>>, vector<1x2xf32>
            %16 = vector.contract {indexing_maps = [#map7, #map8, #map9], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %14, %15, %arg11 : vector<1x1xf32>, vector<1x2xf32> into vector<1x2xf32>
            scf.yield %16 : vector<1x2xf32>
          }
          vector.transfer_write %9, %alloca_1[%c0, %c0] {in_bounds = [true, true]} : vector<1x2xf32>, memref<1x2xf32>
          %subview_13 = memref.subview %subview_11[%arg9, 0] [1, 2] [1, 1] : memref<?x2xf32, strided<[2, 1], offset: ?>> to memref<1x2xf32, strided<[2, 1], offset: ?>>
          %subview_14 = memref.subview %alloca_1[0, 0] [1, 2] [1, 1] : memref<1x2xf32> to memref<2xf32, strided<[1]>>
          %subview_15 = memref.subview %subview_13[0, 0] [1, 2] [1, 1] : memref<1x2xf32, strided<[2, 1], offset: ?>> to memref<2xf32, strided<[1], offset: ?>>
          %10 = vector.transfer_read %subview_14[%c0], %cst_5 {in_bounds = [true]} : memref<2xf32, strided<[1]>>, vector<2xf32>
          %11 = arith.addf %10, %5 : vector<2xf32>
          %12 = arith.cmpf olt, %11, %cst_3 : vector<2xf32>
          %13 = arith.select %12, %cst_3, %11 : vector<2xi1>, vector<2xf32>
          vector.transfer_write %13, %subview_15[%c0] {in_bounds = [true]} : vector<2xf32>, memref<2xf32, strided<[1], offset: ?>>
        }
      }
    }
    return
  }
}

