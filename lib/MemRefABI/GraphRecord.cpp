// Writes an entry's manifest as a `FuseGraph`.

#include "GraphRecord.h"
#include "Fuse/Dialect/Graph/IR/ConstantData.h"
#include "Fuse/Runtime/Graph.h"
#include "Fuse/Support/Provenance.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::fuse;
using fgraph::ConstantData;

namespace {
class Record {
public:
  Record(Linker &linker, const EntryInfo &entry, Location loc)
      : words(sizeof(FuseGraph) / kWordBytes, linker.getNumber(0)),
        linker(linker), entry(entry), loc(loc) {}

  void set(size_t offset, Word word) { words[offset / kWordBytes] = word; }
  void set(size_t offset, int64_t number) {
    set(offset, linker.getNumber(number));
  }

  /// Fills the `FuseGraphCode` at `offset`.
  LogicalResult setCode(size_t offset, const Twine &name) {
    Word plan = linker.getAbsorbed("fuse_" + name + "_plan");
    Word run = linker.getAbsorbed("fuse_" + name + "_run");
    if (!plan || !run)
      return emitError(loc, "the graphs have no code for @") << name;
    set(offset + offsetof(FuseGraphCode, plan), plan);
    set(offset + offsetof(FuseGraphCode, run), run);
    return success();
  }

  LogicalResult setCopies() {
    SmallVector<Word> copies;
    for (const WeightsInfo::Copy &copy : entry.weights.copies) {
      FailureOr<ConstantData> data = ConstantData::load(copy.value, loc);
      if (failed(data))
        return failure();
      auto bytes = static_cast<int64_t>(data->bytes().size());
      if (bytes > entry.weights.bytes - copy.offset)
        return emitError(loc, "the manifest puts a constant at ")
               << copy.offset << ", which is outside the weights";
      copies.append({linker.addBytes(data->bytes()), linker.getNumber(bytes),
                     linker.getNumber(copy.offset)});
    }
    set(offsetof(FuseGraph, copyCount), entry.weights.copies.size());
    setList(offsetof(FuseGraph, copies), "copies", copies);
    return success();
  }

  LogicalResult setPreparation() {
    if (entry.weights.preparedOffsets.empty())
      return success();
    SmallVector<Word> sources, dims, offsets;
    for (TypedAttr source : entry.weights.sources) {
      FailureOr<ConstantData> data = ConstantData::load(source, loc);
      if (failed(data))
        return failure();
      sources.push_back(linker.addBytes(data->bytes()));
      if (auto type = dyn_cast<ShapedType>(source.getType()))
        for (int64_t size : type.getShape())
          dims.push_back(linker.getNumber(size));
    }
    for (int64_t offset : entry.weights.preparedOffsets)
      offsets.push_back(linker.getNumber(offset));
    setList(offsetof(FuseGraph, sources), "sources", sources);
    setList(offsetof(FuseGraph, sourceDims), "source_dims", dims);
    set(offsetof(FuseGraph, preparedCount), offsets.size());
    setList(offsetof(FuseGraph, preparedOffsets), "prepared_offsets", offsets);
    return setCode(offsetof(FuseGraph, prepare), entry.name + "_prepare");
  }

  SmallVector<Word> words;

private:
  void setList(size_t offset, StringRef name, ArrayRef<Word> list) {
    set(offset, linker.addWords((entry.name + "." + name).str(), list));
  }

  Linker &linker;
  const EntryInfo &entry;
  Location loc;
};
} // namespace

static int64_t countDims(ArrayRef<PortInfo> ports) {
  int64_t count = 0;
  for (const PortInfo &port : ports)
    count += port.type.getRank();
  return count;
}

FailureOr<FlatSymbolRefAttr>
fuse::addGraphRecord(Linker &linker, const EntryInfo &entry,
                     const Target &target, int64_t threads, Location loc) {
  std::string name = "@" + entry.name;
  if (SmallVector<std::string> nodes = getSourceNodes(loc); !nodes.empty())
    name += " (" + nodes.front() + ")";

  Record record(linker, entry, loc);
  record.set(offsetof(FuseGraph, name), linker.addString(name));
  record.set(offsetof(FuseGraph, cpu), linker.addString(target.cpu));
  record.set(offsetof(FuseGraph, features), linker.addString(target.features));
  record.set(offsetof(FuseGraph, threads), threads);
  record.set(offsetof(FuseGraph, suitsTeam), suitsTeam(entry.kernels));
  record.set(offsetof(FuseGraph, inputCount), entry.inputs.size());
  record.set(offsetof(FuseGraph, inputDimCount), countDims(entry.inputs));
  record.set(offsetof(FuseGraph, outputDimCount), countDims(entry.outputs));
  record.set(offsetof(FuseGraph, weightsBytes), entry.weights.bytes);
  if (failed(record.setCode(offsetof(FuseGraph, code), entry.name)) ||
      failed(record.setCopies()) || failed(record.setPreparation()))
    return failure();
  return cast<FlatSymbolRefAttr>(
      linker.addWords(entry.name, record.words, /*isConstant=*/false));
}
