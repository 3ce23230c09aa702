// The core of an attention kernel, in a form that tiles.

#ifndef FUSE_DIALECT_TENSOR_IR_ATTENTIONOP_TD
#define FUSE_DIALECT_TENSOR_IR_ATTENTIONOP_TD

include "Fuse/Dialect/Tensor/IR/TensorDialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/TilingInterface.td"

def FTensor_OnlineAttentionOp : FTensor_Op<"online_attention", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    RecursiveMemoryEffects,
    DeclareOpInterfaceMethods<TilingInterface, [
      "generateResultTileValue", "getIterationDomain", "getLoopIteratorTypes",
      "getResultTilePosition", "getTiledImplementation"]>]> {
  let summary = "Adds keys to the running state of attention";
  let description = [{
    Each query's state is its largest score so far, its total of weights, and its
    sums of weighted values, where a weight is `exp(score - maximum)`:

    ```
    score    = region(sum(queries * keys) over the depth, inputs...)
    maximum' = max(maximum, score of each key)
    total'   = total * exp(maximum - maximum') + sum(weight) over the keys
    sums'    = sums  * exp(maximum - maximum') + sum(weight * values) over the keys
    ```

    So the keys can be taken in blocks. From a maximum of -∞ and zeros, attention
    is `sums / total` after the last block. If the op is `guarded`, a NaN weight
    reaches the total but not the sums.

    A `weight` region maps each probability, as a quantizer does. That needs the
    final total, so the op must hold all keys. It keeps the maxima and the totals:
    `sums' = sums + sum(weight(softmax(score)) * values)`. A fourth operand in `outs`,
    indexed by the key and then the query, receives the probabilities.

    The loops are any number of batches, then the query, the feature of the
    values, the key, and the depth if there is a `product`. All but the feature
    and the depth can be tiled. `maps` has one entry for each operand, as in linalg.

    ```mlir
    %state:3 = ftensor.online_attention
        maps [affine_map<(q, f, k, d) -> (d, q)>, affine_map<(q, f, k, d) -> (k, d)>,
              affine_map<(q, f, k, d) -> (k, f)>, affine_map<(q, f, k, d) -> (k)>,
              affine_map<(q, f, k, d) -> (f, q)>, affine_map<(q, f, k, d) -> (q)>,
              affine_map<(q, f, k, d) -> (q)>]
        product(%queries, %keys : tensor<32x16xf32>, tensor<?x32xf32>)
        values(%values : tensor<?x32xf32>) inputs(%mask : tensor<?xf32>)
        outs(%sums, %maxima, %totals : tensor<32x16xf32>, tensor<16xf32>, tensor<16xf32>) {
    ^bb0(%product: f32, %m: f32):
      %score = arith.addf %product, %m : f32
      ftensor.yield %score : f32
    } -> tensor<32x16xf32>, tensor<16xf32>, tensor<16xf32>
    ```

    Constraints:

    1. A `product` has two operands, and `outs` three, or with a `weight` maybe
       four. The `inputs` hold storage types, and all others one type, f32 or f64.
    2. Each map names loops, each at most once. Besides batches, of which the
       state has all, they are: the depth and then the query for the queries; the
       key and the depth for the keys; the key and the feature for the values; the
       feature and then the query for the sums; the query for the maxima and
       totals; and at most the query and the key for an input.
    3. Operands agree on each loop's extent, but an input may have fewer queries
       than a state of static size. The others then get unspecified results.
    4. The region takes the product, if any, and an element of each input, and
       yields the score.
    5. A `weight` region takes and yields one value of the state's type. The op
       is then not `guarded`.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$factors, AnyRankedTensor:$values,
                       Variadic<AnyRankedTensor>:$inputs,
                       Variadic<AnyRankedTensor>:$state,
                       AffineMapArrayAttr:$maps, UnitAttr:$guarded);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$score, MaxSizedRegion<1>:$weight);
  let assemblyFormat = [{
    (`guarded` $guarded^)? `maps` $maps
    (`product` `(` $factors^ `:` type($factors) `)`)?
    `values` `(` $values `:` type($values) `)`
    (`inputs` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $state `:` type($state) `)` attr-dict-with-keyword $score
    (`weight` $weight^)? `->` type($results)
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The loops after the batches.
    enum Role : uint8_t { kQuery, kFeature, kKey, kDepth };
    /// The operands in `outs`, and the results.
    enum State : uint8_t { kSums, kMaxima, kTotals };

    MutableOperandRange getDpsInitsMutable() { return getStateMutable(); }
    AffineMap getMatchingIndexingMap(OpOperand *operand) {
      return cast<AffineMapAttr>(getMaps()[operand->getOperandNumber()]).getValue();
    }
    bool hasProduct() { return !getFactors().empty(); }
    bool mapsProbabilities() { return !getWeight().empty(); }
    unsigned getNumLoops() {
      return getMatchingIndexingMap(&getValuesMutable()).getNumDims();
    }
    unsigned getNumBatchLoops() { return getNumLoops() - kDepth - hasProduct(); }
    /// That of the state, where an input may have fewer queries.
    int64_t getStaticExtent(Role role);
    bool isScoreInput(OpOperand &operand) {
      return operand.getOperandNumber() > getFactors().size() && isDpsInput(&operand);
    }
  }];
}

#endif // FUSE_DIALECT_TENSOR_IR_ATTENTIONOP_TD
