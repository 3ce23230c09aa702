#!/bin/bash
# How the files here, but for libmodel.so and model.weights, were written from block.onnx,
# rules.pdll and dense.mlir.
# Run it in this folder, with the tools and the Python package of Fuse 0.1 (b95fcdc) on the paths.
set -euo pipefail
dense=../../../Tools/Inputs/dense.mlir
lower() { fuse-opt --fuse-transformer-pipeline="cpu=x86-64-v3 threads=2 $1" "${@:2}"; }

# From a pipe, weights become resources. From a file, the IR has the file's absolute path.
cat block.onnx | fuse-translate --import-onnx --mlir-print-debuginfo >graph.mlir
fuse-opt --emit-bytecode <graph.mlir >graph.mlirbc
fuse-translate --import-onnx block.onnx | sed "s|$(pwd -P)|FOLDER|" >graph-with-file.mlir

for stage in normalize fuse partition; do
  lower "offload=none stop-after=$stage" --mlir-print-debuginfo <graph.mlir >$stage.mlir
done
lower "offload=none stop-after=fuse" --emit-bytecode <graph.mlir >fuse.mlirbc
lower "offload=all stop-after=partition" <graph.mlir >partition-onednn.mlir
lower offload=none <graph.mlir | xz >llvm.mlir.xz
lower offload=none --emit-bytecode <graph.mlir | xz >llvm.mlirbc.xz
lower offload=all <graph.mlir | xz >llvm-onednn.mlir.xz

# These are no stored formats.
for stage in linalg tile vectorize bufferize; do
  lower "offload=none stop-after=$stage" <$dense >dump-$stage.mlir
done
lower "offload=none stop-after=tile" --emit-bytecode <$dense >dump-tile.mlirbc
lower "offload=all stop-after=bufferize" <$dense >dump-onednn.mlir

rm -f tuning.json
lower "stop-after=partition tune=true tune-file=tuning.json" <$dense >/dev/null
mlir-pdll -x=mlir -I "$FUSE_INCLUDE" -I "$MLIR_INCLUDE" rules.pdll | mlir-opt >rules.pdl.mlir

fuse-compile --cpu=x86-64 --offload=none block.onnx -o block
strip block/libmodel.so
tar --owner=0 --group=0 --remove-files -cJf block.tar.xz block/libmodel.so block/model.weights
rm -r block

python - <<'END'
import lzma, pickle, fuse_mlir
model = fuse_mlir.compile(open("block.onnx", "rb").read(), cpu="x86-64", offload="none")
with lzma.open("block.pickle.xz", "wb") as file:
    pickle.dump(model, file)
END
