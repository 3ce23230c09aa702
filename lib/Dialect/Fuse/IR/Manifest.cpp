// Converts between the manifest's attributes and its plain structs, which can
// be edited and can outlive a context.

#include "Fuse/Dialect/Fuse/IR/Manifest.h"
#include "Fuse/Dialect/Fuse/IR/FuseDialect.h"
#include "Upgrade.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::fuse;
using fexec::getItems;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static std::string read(StringAttr text) { return text.str(); }

static PortInfo read(fexec::PortAttr port);
static KernelInfo read(fexec::KernelAttr kernel);
static EntryInfo read(fexec::EntryAttr entry);

static MissInfo read(MissAttr miss) {
  return {read(miss.getRule()), read(miss.getNode()), read(miss.getReason())};
}

template <typename Item>
static auto readAll(ArrayAttr list) {
  std::vector<decltype(read(Item()))> records;
  for (Attribute item : getItems(list))
    records.push_back(read(cast<Item>(item)));
  return records;
}

static PortInfo read(fexec::PortAttr port) {
  return {read(port.getName()), port.getType(),
          readAll<StringAttr>(port.getDims())};
}

static KernelInfo read(fexec::KernelAttr kernel) {
  StringAttr reason = kernel.getReason();
  return {read(kernel.getKind()),
          read(kernel.getBackend()),
          readAll<StringAttr>(kernel.getNodes()),
          readAll<StringAttr>(kernel.getRules()),
          getItems(kernel.getProducers()),
          getItems(kernel.getInputs()),
          getItems(kernel.getOutputs()),
          kernel.getSavedBytes(),
          reason ? std::optional(read(reason)) : std::nullopt};
}

static WeightsInfo read(fexec::WeightsAttr weights) {
  WeightsInfo info;
  info.bytes = weights.getBytes();
  for (auto [offset, value] : llvm::zip_equal(
           getItems(weights.getCopyOffsets()), getItems(weights.getCopies())))
    info.copies.push_back({offset, cast<TypedAttr>(value)});
  for (Attribute source : getItems(weights.getSources()))
    info.sources.push_back(cast<TypedAttr>(source));
  info.preparedOffsets = getItems(weights.getPreparedOffsets());
  for (ArrayRef<int64_t> rest = getItems(weights.getSourceLifetimes());
       !rest.empty(); rest = rest.drop_front(2))
    info.lifetimes.push_back({rest[0], rest[1]});
  return info;
}

static EntryInfo read(fexec::EntryAttr entry) {
  return {read(entry.getName()), readAll<fexec::PortAttr>(entry.getInputs()),
          readAll<fexec::PortAttr>(entry.getOutputs()),
          readAll<fexec::KernelAttr>(entry.getKernels()),
          read(entry.getWeights())};
}

/// The list of `Item` that `module` has as `name`, or null if it has none.
template <typename Item>
static FailureOr<ArrayAttr> getList(ModuleOp module, StringRef name) {
  Attribute value = module->getAttr(name);
  auto list = dyn_cast_if_present<ArrayAttr>(value);
  if (value && (!list || !llvm::all_of(list, llvm::IsaPred<Item>)))
    return emitError(module.getLoc())
           << "'" << name << "' must be a list of #" << Item::name;
  return list;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

namespace {
/// Makes verified attributes, and leaves out the lists that are empty.
class Writer {
public:
  explicit Writer(ModuleOp module) : loc(module.getLoc()), builder(module) {}

  template <typename Record>
  ArrayAttr write(const std::vector<Record> &records) {
    SmallVector<Attribute> items;
    for (const Record &record : records)
      items.push_back(write(record));
    return items.empty() || !isValid ? nullptr : builder.getArrayAttr(items);
  }

  /// False once a verifier has emitted an error.
  bool isValid = true;

private:
  template <typename Attr, typename... Fields>
  Attr make(Fields... fields) {
    Attr attribute = isValid ? Attr::getChecked([&] { return emitError(loc); },
                                                builder.getContext(), fields...)
                             : nullptr;
    isValid = static_cast<bool>(attribute);
    return attribute;
  }

  StringAttr write(const std::string &text) {
    return builder.getStringAttr(text);
  }
  static TypedAttr write(TypedAttr value) { return value; }
  DenseI64ArrayAttr write(const std::vector<int64_t> &numbers) {
    return numbers.empty() ? nullptr : builder.getDenseI64ArrayAttr(numbers);
  }

  fexec::PortAttr write(const PortInfo &port) {
    return make<fexec::PortAttr>(write(port.name), port.type,
                                 write(port.dimNames));
  }

  fexec::KernelAttr write(const KernelInfo &kernel) {
    return make<fexec::KernelAttr>(
        write(kernel.kind), write(kernel.backend), write(kernel.nodes),
        write(kernel.rules), write(kernel.producers), write(kernel.inputs),
        write(kernel.outputs), kernel.savedBytes,
        kernel.reason ? write(*kernel.reason) : StringAttr());
  }

  fexec::WeightsAttr write(const WeightsInfo &weights) {
    std::vector<TypedAttr> copies;
    std::vector<int64_t> offsets, lifetimes;
    for (const WeightsInfo::Copy &copy : weights.copies) {
      copies.push_back(copy.value);
      offsets.push_back(copy.offset);
    }
    for (auto [begin, end] : weights.lifetimes)
      lifetimes.insert(lifetimes.end(), {begin, end});
    return make<fexec::WeightsAttr>(
        weights.bytes, write(copies), write(offsets), write(weights.sources),
        write(weights.preparedOffsets), write(lifetimes));
  }

  fexec::EntryAttr write(const EntryInfo &entry) {
    return make<fexec::EntryAttr>(write(entry.name), write(entry.inputs),
                                  write(entry.outputs), write(entry.kernels),
                                  write(entry.weights));
  }

  MissAttr write(const MissInfo &miss) {
    return MissAttr::get(builder.getContext(), write(miss.rule),
                         write(miss.node), write(miss.reason));
  }

  Location loc;
  Builder builder;
};
} // namespace

//===----------------------------------------------------------------------===//
// The attributes of a module
//===----------------------------------------------------------------------===//

FailureOr<std::vector<EntryInfo>> fuse::readEntries(ModuleOp module) {
  if (auto stored = module->getAttrOfType<DictionaryAttr>(kEntriesAttr)) {
    FailureOr<std::vector<EntryInfo>> entries = upgradeEntries(module, stored);
    // Writing holds them to the constraints of the attributes.
    Writer writer(module);
    if (succeeded(entries))
      writer.write(*entries);
    if (!writer.isValid)
      return failure();
    return entries;
  }
  FailureOr<ArrayAttr> list = getList<fexec::EntryAttr>(module, kEntriesAttr);
  if (failed(list))
    return failure();
  return readAll<fexec::EntryAttr>(*list);
}

LogicalResult fuse::writeEntries(ModuleOp module, ArrayRef<EntryInfo> entries) {
  Writer writer(module);
  ArrayAttr list = writer.write(entries.vec());
  module->setAttr(kEntriesAttr,
                  list ? list : ArrayAttr::get(module.getContext(), {}));
  return success(writer.isValid);
}

FailureOr<std::vector<MissInfo>> fuse::readMisses(ModuleOp module) {
  if (auto stored = module->getAttrOfType<DictionaryAttr>(kMissedAttr))
    return upgradeMisses(module, stored);
  FailureOr<ArrayAttr> list = getList<MissAttr>(module, kMissedAttr);
  if (failed(list))
    return failure();
  return readAll<MissAttr>(*list);
}

void fuse::appendMisses(ModuleOp module, ArrayRef<MissInfo> misses) {
  if (misses.empty())
    return;
  FailureOr<std::vector<MissInfo>> all = readMisses(module);
  if (failed(all))
    return;
  llvm::append_range(*all, misses);
  module->setAttr(kMissedAttr, Writer(module).write(*all));
}

FailureOr<fexec::TargetAttr> fuse::readTarget(ModuleOp module) {
  Attribute value = module->getAttr(kTargetAttr);
  if (auto target = dyn_cast_if_present<fexec::TargetAttr>(value))
    return target;
  if (auto stored = dyn_cast_if_present<DictionaryAttr>(value))
    return upgradeTarget(module, stored);
  return emitError(module.getLoc())
         << "'" << kTargetAttr << "' must be an #fexec.target";
}

bool fuse::suitsTeam(ArrayRef<KernelInfo> kernels) {
  // A few kernels may all be too small to wake the pool for.
  return kernels.size() > 3 &&
         llvm::all_of(kernels, [](const KernelInfo &kernel) {
           return kernel.backend == "generated";
         });
}
