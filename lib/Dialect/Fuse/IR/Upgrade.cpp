// A list was stored as `{version = 1, list = [...]}` with a dictionary for each
// record, and the target as one dictionary.

#include "Upgrade.h"

#include "mlir/IR/Diagnostics.h"

#include <type_traits>

using namespace mlir;
using namespace mlir::fuse;

namespace {

constexpr int64_t kVersion = 1;

/// Calls `visit(name, field)` for each field. A field that is an empty list or
/// an absent optional was not stored.
template <typename Record, typename Visitor>
void visitFields(Record &record, Visitor visit) {
  if constexpr (std::is_same_v<Record, PortInfo>) {
    visit("name", record.name);
    visit("type", record.type);
    visit("dims", record.dimNames);
  } else if constexpr (std::is_same_v<Record, KernelInfo>) {
    visit("kind", record.kind);
    visit("backend", record.backend);
    visit("nodes", record.nodes);
    visit("rules", record.rules);
    visit("producers", record.producers);
    visit("inputs", record.inputs);
    visit("outputs", record.outputs);
    visit("saved_bytes", record.savedBytes);
    visit("reason", record.reason);
  } else if constexpr (std::is_same_v<Record, WeightsInfo::Copy>) {
    visit("offset", record.offset);
    visit("value", record.value);
  } else if constexpr (std::is_same_v<Record, WeightsInfo>) {
    visit("bytes", record.bytes);
    visit("copies", record.copies);
    visit("sources", record.sources);
    visit("prepared_offsets", record.preparedOffsets);
  } else if constexpr (std::is_same_v<Record, EntryInfo>) {
    visit("name", record.name);
    visit("inputs", record.inputs);
    visit("outputs", record.outputs);
    visit("kernels", record.kernels);
    visit("weights", record.weights);
  } else {
    static_assert(std::is_same_v<Record, MissInfo>);
    visit("rule", record.rule);
    visit("node", record.node);
    visit("reason", record.reason);
  }
}

/// Turns attributes, which may be null, back into values.
struct Reader {
  static bool read(Attribute attr, std::string &text) {
    auto value = dyn_cast_if_present<StringAttr>(attr);
    if (value)
      text = value.str();
    return static_cast<bool>(value);
  }
  /// Every number in a manifest is a size or a position.
  static bool read(Attribute attr, int64_t &number) {
    auto value = dyn_cast_if_present<IntegerAttr>(attr);
    number = value ? value.getValue().trySExtValue().value_or(-1) : -1;
    return number >= 0;
  }
  template <typename T>
  bool read(Attribute attr, std::optional<T> &value) {
    return !attr || read(attr, value.emplace());
  }
  static bool read(Attribute attr, RankedTensorType &type) {
    auto value = dyn_cast_if_present<TypeAttr>(attr);
    type = value ? dyn_cast<RankedTensorType>(value.getValue()) : nullptr;
    return static_cast<bool>(type);
  }
  static bool read(Attribute attr, TypedAttr &value) {
    value = dyn_cast_if_present<TypedAttr>(attr);
    return static_cast<bool>(value);
  }

  template <typename T>
  bool read(Attribute attr, std::vector<T> &list) {
    if (!attr)
      return true;
    auto items = dyn_cast<ArrayAttr>(attr);
    return items && llvm::all_of(items, [&](Attribute item) {
             return this->read(item, list.emplace_back());
           });
  }

  template <typename Record>
  bool read(Attribute attr, Record &record) {
    auto fields = dyn_cast_if_present<DictionaryAttr>(attr);
    bool valid = static_cast<bool>(fields);
    visitFields(record, [&](StringRef name, auto &field) {
      if (valid && !this->read(fields.get(name), field)) {
        valid = false;
        badField = ("." + name + badField).str();
      }
    });
    return valid;
  }

  /// The path to the field that could not be read.
  std::string badField;
};

} // namespace

template <typename Record>
static FailureOr<std::vector<Record>> readList(ModuleOp module, StringRef name,
                                               DictionaryAttr fields) {
  int64_t version = 0;
  if (!Reader::read(fields.get("version"), version))
    return emitError(module.getLoc()) << "'" << name << "' has no version";
  if (version != kVersion)
    return emitError(module.getLoc())
           << "'" << name << "' has version " << version
           << ", but this Fuse reads version " << kVersion;

  Reader reader;
  std::vector<Record> records;
  if (!reader.read(fields.get("list"), records))
    return emitError(module.getLoc())
           << "'" << name << "' is malformed at 'list" << reader.badField
           << "'";
  return records;
}

FailureOr<std::vector<EntryInfo>> fuse::upgradeEntries(ModuleOp module,
                                                       DictionaryAttr stored) {
  // What stood between these stages was never a stored format.
  if (auto stage = module->getAttrOfType<StringAttr>(kStageAttr);
      stage && stage != "llvm")
    return emitError(module.getLoc(), kStaleDumpMessage);
  return readList<EntryInfo>(module, kEntriesAttr, stored);
}

FailureOr<std::vector<MissInfo>> fuse::upgradeMisses(ModuleOp module,
                                                     DictionaryAttr stored) {
  return readList<MissInfo>(module, kMissedAttr, stored);
}

FailureOr<fexec::TargetAttr> fuse::upgradeTarget(ModuleOp module,
                                                 DictionaryAttr stored) {
  auto fail = [&] {
    return emitError(module.getLoc()) << "in '" << kTargetAttr << "': ";
  };
  static constexpr StringLiteral kTexts[] = {"cpu", "triple", "features"};
  static constexpr StringLiteral kSizes[] = {"vector_bytes", "vector_registers",
                                             "l1_bytes", "l2_bytes"};
  for (NamedAttribute field : stored) {
    bool isText = llvm::is_contained(kTexts, field.getName());
    if (!isText && !llvm::is_contained(kSizes, field.getName()))
      return fail() << "unknown field " << field.getName();
    if (isText && !isa<StringAttr>(field.getValue()))
      return fail() << field.getName() << " must be a string";
  }
  // What is no size is read as -1, which the attribute refuses.
  auto getSize = [&](StringRef name) {
    std::optional<int64_t> size;
    Reader().read(stored.get(name), size);
    return size;
  };
  MLIRContext *context = module.getContext();
  auto cpu = stored.getAs<StringAttr>("cpu");
  auto target = fexec::TargetAttr::getChecked(
      fail, context, cpu ? cpu : StringAttr::get(context, "native"),
      stored.getAs<StringAttr>("triple"), stored.getAs<StringAttr>("features"),
      getSize("vector_bytes"), getSize("vector_registers"), getSize("l1_bytes"),
      getSize("l2_bytes"));
  if (!target)
    return failure();
  return target;
}

// The manifest starts at `linalg`. Bytecode spells these names out too.
bool fuse::isStaleDump(StringRef source) {
  return source.contains(kEntriesAttr) && !source.contains("fexec") &&
         !source.contains("llvm");
}
