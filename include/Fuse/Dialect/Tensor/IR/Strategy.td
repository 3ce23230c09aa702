// The plan of a kernel: all that is decided about it before it becomes linalg.

#ifndef FUSE_DIALECT_TENSOR_IR_STRATEGY_TD
#define FUSE_DIALECT_TENSOR_IR_STRATEGY_TD

include "Fuse/Dialect/Tensor/IR/Schedule.td"

def FTensor_StrategyAttrInterface : AttrInterface<"StrategyAttrInterface"> {
  let cppNamespace = "::mlir::ftensor";
  let description = [{
    The plan of one kernel, which holds it as `ftensor.strategy`. Every strategy
    that verifies computes the kernel's results, up to rounding.
  }];
  let methods = [
    InterfaceMethod<"Checks that the strategy can be applied to `op`.",
      "::llvm::LogicalResult", "verifyFor",
      (ins "::mlir::Operation *":$op,
           "::llvm::function_ref<::mlir::InFlightDiagnostic()>":$emitError)>
  ];
}

// A list in square brackets.
class FTensor_List<string element>
    : AttrOrTypeParameter<"::llvm::ArrayRef<" # element # ">", ""> {
  let allocator = "$_dst = $_allocator.copyInto($_self);";
  let cppStorageType = "::llvm::SmallVector<" # element # ">";
  let parser = "parseList<" # element # ">($_parser)";
  let printer = "printList($_printer, $_self)";
}
class FTensor_OptionalList<string element> : FTensor_List<element> {
  let defaultValue = "::llvm::SmallVector<" # element # ">()";
  let comparator = "::llvm::ArrayRef($_lhs) == ::llvm::ArrayRef($_rhs)";
}

class FTensor_Strategy<string name, string prefix>
    : AttrDef<FTensor_Dialect, name # "Strategy",
              [DeclareAttrInterfaceMethods<FTensor_StrategyAttrInterface>]> {
  let mnemonic = prefix # "_strategy";
  let genMnemonicAlias = 1;
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def FTensor_MapStrategyAttr : FTensor_Strategy<"Map", "map"> {
  let summary = "The plan of an elementwise kernel, a gather or a concat";
  let description = [{
    `tasks` is the tile that one thread takes at a time, with 0 for a whole loop.
    `vector` is the tile that is computed at once; without it, the loops are
    scalar. Both have a size for each loop, less those of a concat's parts.

    ```mlir
    #ftensor.map_strategy<tasks = [21, 0], vector = [1, 16]>
    ```

    Constraints:

    1. A vector extends along at most two loops, which transposes in registers.
    2. That of a gather extends along one, and no looked-up index varies along it.
  }];
  let parameters = (ins FTensor_List<"int64_t">:$tasks,
                        FTensor_OptionalList<"int64_t">:$vector);
}

def FTensor_ReductionStrategyAttr : FTensor_Strategy<"Reduction", "reduction"> {
  let summary = "The plan of a reduction, a normalization or a pooling";
  let description = [{
    A task makes all its passes over one row before it takes the next. If `vector`
    lies across the rows, it takes that many rows at a time.

    | Parameter | Meaning |
    |---|---|
    | `tasks`, `vector` | as in `#ftensor.map_strategy` |
    | `epilogue_vector` | rows whose results go through the epilogue together |
    | `accumulators` | vectors of partial results along a row |
    | `sum_block` | steps of a float sum, after which its rounding is compensated |

    ```mlir
    #ftensor.reduction_strategy<tasks = [21, 0], vector = [1, 16], accumulators = 2>
    ```

    Constraints:

    1. A task takes whole rows.
    2. Each vector extends along one loop. In windows, it reads consecutive
       elements and lies across the rows.
    3. `epilogue_vector` lies across the rows, which `vector` then does not, and
       the kernel has one result for each row.
  }];
  let parameters = (ins FTensor_List<"int64_t">:$tasks,
                        FTensor_OptionalList<"int64_t">:$vector,
                        FTensor_OptionalList<"int64_t">:$epilogue_vector,
                        FTensor_Count<1>:$accumulators,
                        FTensor_Count<0>:$sum_block);
}

def FTensor_Layout : I32EnumAttr<"Layout", "where a product reads a factor", [
    I32EnumAttrCase<"InPlace", 0, "in_place">,
    I32EnumAttrCase<"Copied", 1, "copied">,
    I32EnumAttrCase<"Packed", 2, "packed">]> {
  let cppNamespace = "::mlir::ftensor";
}

def FTensor_FactorAttr : AttrDef<FTensor_Dialect, "Factor"> {
  let mnemonic = "factor";
  let summary = "Where, and as what type, the register tiles read a factor";
  let description = [{
    | Layout | The tiles read |
    |---|---|
    | `in_place` | the operand itself |
    | `copied` | a block that each task fills from the prologue, with the given `vector` |
    | `packed` | constant weights, laid out once in panels as wide as the tile |

    If the micro-kernel takes K terms at a time, they are stored together.

    ```mlir
    #ftensor.factor<copied f32, vector = [1, 1, 16]>
    ```
  }];
  let parameters = (ins EnumParameter<FTensor_Layout>:$layout, "Type":$element,
                        FTensor_OptionalList<"int64_t">:$vector);
  let assemblyFormat = "`<` $layout $element (`,` `vector` `=` $vector^)? `>`";
  let genVerifyDecl = 1;
}

def FTensor_ProductStrategyAttr : FTensor_Strategy<"Product", "product"> {
  let summary = "The plan of a matrix product, or a convolution that runs as one";
  let description = [{
    A task takes a block of rows through one panel of columns, which stays in
    cache while register tiles walk down the rows.

    | Parameter | Meaning |
    |---|---|
    | `tile` | rows and columns of the register tile |
    | `lower_tiles` | heights of the tiles for what is left of a dynamic number of rows |
    | `task_rows` | rows of a task |
    | `task_panels` | panels of a task |
    | `depth_block` | steps of depth that all its rows and panels take before any takes more |
    | `sum_block` | steps of a float sum, after which its rounding is compensated |
    | `lhs`, `rhs` | an `#ftensor.factor` for the left factor, and for each right one |
    | `inner_loop` | see `#ftensor.inner_loop` |

    ```mlir
    #ftensor.product_strategy<tile = [6, 16], lower_tiles = [2, 1], task_rows = 258,
      lhs = <in_place f32>, rhs = [<packed f16>],
      inner_loop = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>>
    ```

    Constraints:

    1. The tile has a power of two of columns, and holds whole micro-kernels.
       `lower_tiles` descend from below its height.
    2. A factor `in_place` is an operand with all its loops, of the sums' type.
    3. A `packed` one is a constant right factor of known size.
    4. The types of the factors and the micro-kernel hold every value of the
       operands, but for f32 rounded to bf16. A left byte may change its sign if
       the weights are packed.
    5. K divides the depth, unless packed integers pad it.
    6. A task has several panels only if all right factors are packed.
    7. A `block` of integers divides `depth_block`, and needs each right factor to
       be one packed matrix of an `fgraph.constant`.
  }];
  let parameters = (ins FTensor_List<"int64_t">:$tile,
                        FTensor_OptionalList<"int64_t">:$lower_tiles,
                        "int64_t":$task_rows, FTensor_Count<1>:$task_panels,
                        FTensor_Count<0>:$depth_block,
                        FTensor_Count<0>:$sum_block, "FactorAttr":$lhs,
                        FTensor_List<"FactorAttr">:$rhs,
                        "InnerLoopAttr":$inner_loop);
  let extraClassDeclaration = [{
    int64_t getTileRows() const { return getTile()[0]; }
    int64_t getTileColumns() const { return getTile()[1]; }
  }];
}

def FTensor_BlockedProductStrategyAttr
    : FTensor_Strategy<"BlockedProduct", "blocked_product"> {
  let summary = "The plan of a dense layer whose weights are quantized in blocks";
  let description = [{
    The weights are packed in panels of words, as narrow as they are. A
    register tile sums one block at a time, scales that, and adds it to the total.
    With a micro-kernel of integers, each task first rounds each block of its rows
    to 255 levels.

    | Parameter | Meaning |
    |---|---|
    | `tile`, `lower_tiles`, `task_rows`, `task_panels` | as in `#ftensor.product_strategy` |
    | `word_block` | words of a block that one loop takes |
    | `sum_block` | blocks after which the rounding of the total is compensated |
    | `scales` | the type of the packed scales |
    | `unpack_panels` | unpack each panel once for all rows of the task, and not in the tile's registers |
    | `inner_loop` | see `#ftensor.inner_loop` |

    ```mlir
    #ftensor.blocked_product_strategy<tile = [4, 16], lower_tiles = [2, 1], task_rows = 64,
      scales = f32, inner_loop = <micro_kernel = <"vpmaddubsw", [1, 8, 4], i8 * ui4 -> i32>>>
    ```

    Constraints:

    1. The tile is as in `#ftensor.product_strategy`.
    2. All right factors are constants of `fgraph.dequantize_blocks`, with equal
       blocks of a multiple of 16 terms along the one loop of depth.
    3. The micro-kernel multiplies f32, or else groups of 32 or 64 bits, whose left
       elements are signed and whose right ones have as many bits as a field.
    4. `scales` is f32 or the weights' own type.
  }];
  let parameters = (ins FTensor_List<"int64_t">:$tile,
                        FTensor_OptionalList<"int64_t">:$lower_tiles,
                        "int64_t":$task_rows, FTensor_Count<1>:$task_panels,
                        FTensor_Count<0>:$word_block, FTensor_Count<0>:$sum_block,
                        "Type":$scales, FTensor_Flag:$unpack_panels,
                        "InnerLoopAttr":$inner_loop);
  let extraClassDeclaration = [{
    int64_t getTileRows() const { return getTile()[0]; }
    int64_t getTileColumns() const { return getTile()[1]; }
  }];
}

def FTensor_AttentionStrategyAttr : FTensor_Strategy<"Attention", "attention"> {
  let summary = "The plan of attention";
  let description = [{
    A task takes its `queries` through the keys, `keys` at a time, with an online
    softmax. With `sums`, the queries lie along the vector lanes and both products
    run in register tiles. Without, a task takes one query, and each step has its
    vectors along whichever loop is contiguous, or has none.

    | Parameter | Meaning |
    |---|---|
    | `tile_rows` | keys, or features of the values, in a register tile |
    | `lower_tiles` | heights of the tiles for what is left of a dynamic number of them |
    | `scores`, `sums` | an `#ftensor.inner_loop` for the product with the keys, and for that with the values |
    | `transpose` | side of the squares in which queries, masks and results are transposed |
    | `vector`, `sum_vector` | for one query: lanes of elementwise work, and of sums |
    | `sum_block` | steps of a float sum outside register tiles, after which its rounding is compensated |
    | `skip_masked` | test whether a mask hides a block of keys, and then skip it |
    | `bound_keys` | first find each query's first and last visible key, and leave out those beyond |
    | `copy_keys` | a thread copies each head's keys and values side by side, and keeps that for its next task |

    ```mlir
    #ftensor.attention_strategy<queries = 16, keys = 192, tile_rows = 6, lower_tiles = [2, 1],
      scores = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>,
      sums = <micro_kernel = <"multiply_add", [1, 8, 1], f32 * f32 -> f32>>,
      transpose = 8, skip_masked = true>
    #ftensor.attention_strategy<queries = 1, keys = 192, vector = 16, sum_vector = 32>
    ```

    Constraints:

    1. `queries` and the vectors are powers of two, and the tile of `tile_rows` by
       `queries` holds whole micro-kernels.
    2. With `sums`, it has `scores` just if the kernel multiplies queries and keys.
    3. The micro-kernels sum in the kernel's type. With K above 1 they round the
       factors to bf16, and that of `scores` needs a depth that K divides.
    4. For `skip_masked` and `bound_keys`, the score only adds to the product,
       scales it down, rounds it or replaces it. For `bound_keys` it also reads a
       mask that varies along the keys, and there is no `copy_keys`.
    5. `keys` is 0, for all of them, just if the kernel maps its probabilities.
       It then skips nothing.
  }];
  let parameters = (ins "int64_t":$queries, "int64_t":$keys,
                        FTensor_Count<0>:$tile_rows,
                        FTensor_OptionalList<"int64_t">:$lower_tiles,
                        OptionalParameter<"InnerLoopAttr">:$scores,
                        OptionalParameter<"InnerLoopAttr">:$sums,
                        FTensor_Count<1>:$transpose, FTensor_Count<1>:$vector,
                        FTensor_Count<1>:$sum_vector, FTensor_Count<0>:$sum_block,
                        FTensor_Flag:$skip_masked, FTensor_Flag:$bound_keys,
                        FTensor_Flag:$copy_keys);
  let extraClassDeclaration = [{
    bool hasRegisterTiles() const { return getSums() != nullptr; }
  }];
}

def FTensor_DecodingStrategyAttr : FTensor_Strategy<"Decoding", "decoding"> {
  let summary = "The plan of attention for few queries, whose pace memory sets";
  let description = [{
    A task takes one group of queries, such as the heads that share their keys
    and values, through one span of the keys. The vectors lie along the depth, the
    keys and the features in turn, so a single query fills them. If there are several
    spans, a second launch joins their sums in order.

    | Parameter | Meaning |
    |---|---|
    | `keys` | the most keys in a block of the online softmax |
    | `split_from` | numbers of keys, at each of which the spans double |
    | `tile_rows` | queries of the group in a register tile |
    | `tile_keys`, `depth_vector` | keys in a tile of scores, and the lanes of each score's partial sums |
    | `tile_features`, `feature_vector` | features in a tile of weighted values, and the lanes of its vectors |
    | `value_block` | the weighted values are summed from zero for this many keys, and then added |
    | `vector` | lanes of elementwise work |
    | `streams` | while one product runs, the next one's block is prefetched in this many parts at once |
    | `sum_block`, `bound_keys` | as in `#ftensor.attention_strategy` |

    ```mlir
    #ftensor.decoding_strategy<keys = 256, split_from = [64, 256, 1024], tile_rows = 3,
      tile_keys = 2, depth_vector = 8, tile_features = 16, feature_vector = 8,
      value_block = 256, vector = 16, streams = 4>
    ```

    Constraints:

    1. The kernel multiplies queries by keys, and is not empty. Its depth and its
       features have known sizes.
    2. `tile_rows` divides the group, and `depth_vector` the depth. The other sizes
       of tiles and vectors are powers of two, and `tile_keys` divides `keys`.
    3. `split_from` ascends.
    4. `keys` is 0, for all of them, just if the kernel maps its probabilities.
       It then has one span, and no bounds.
    5. `bound_keys` also needs a mask that is marked `ftensor.unread`.
  }];
  let parameters = (ins "int64_t":$keys,
                        FTensor_OptionalList<"int64_t">:$split_from,
                        "int64_t":$tile_rows, "int64_t":$tile_keys,
                        "int64_t":$depth_vector, "int64_t":$tile_features,
                        "int64_t":$feature_vector, "int64_t":$value_block,
                        "int64_t":$vector,
                        FTensor_Count<0>:$streams, FTensor_Count<0>:$sum_block,
                        FTensor_Flag:$bound_keys);
}

def FTensor_LineStrategyAttr : FTensor_Strategy<"Line", "line"> {
  let summary = "The plan of a `cumsum`, `scatter` or `top_k`, which walk each line in order";
  let description = [{
    A task takes `outer` positions before the axis and `inner` positions after it.
    A `cumsum`, or a `scatter` of whole slices, may take a `vector` of neighbouring
    lines at a time. A `cumsum` may keep `wide_sums` of floats in f64.

    ```mlir
    #ftensor.line_strategy<outer = 1, inner = 1024, vector = 16>
    ```
  }];
  let parameters = (ins "int64_t":$outer, "int64_t":$inner,
                        FTensor_Count<0>:$vector, FTensor_Flag:$wide_sums);
}

def FTensor_ScalarStrategyAttr : FTensor_Strategy<"Scalar", "scalar"> {
  let summary = "One plain loop nest, with no packing and no temporary tensor";
  let description = [{
    The plan of an empty kernel, and of all with `vectorize=false`, unless their
    kind has a scalar form of its own. `sum_block` is as in
    `#ftensor.reduction_strategy`.

    ```mlir
    #ftensor.scalar_strategy<sum_block = 256>
    ```
  }];
  let parameters = (ins FTensor_Count<0>:$sum_block);
  let assemblyFormat = "(`<` struct(params)^ `>`)?";
}

def FTensor_VariantsAttr : AttrDef<FTensor_Dialect, "Variants",
    [DeclareAttrInterfaceMethods<FTensor_StrategyAttrInterface>]> {
  let mnemonic = "variants";
  let genMnemonicAlias = 1;
  let summary = "A strategy for each range of a run-time size";
  let description = [{
    A launch takes the first strategy whose bound in `up_to` is at least the extent
    of the kernel's `loop`, or else the last. All are compiled.

    ```mlir
    #ftensor.variants<loop = 0, up_to = [64], strategies = [#few_rows, #many_rows]>
    ```

    Constraints:

    1. The bounds ascend, and there is one fewer than there are strategies.
    2. The loop's extent is dynamic, and no strategy has variants itself.
  }];
  let parameters = (ins "int64_t":$loop, FTensor_List<"int64_t">:$up_to,
                        FTensor_List<"StrategyAttrInterface">:$strategies);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // FUSE_DIALECT_TENSOR_IR_STRATEGY_TD
