// A plugin that keeps clang-tidy's checks to the declarations outside system
// headers. Several checks walk the whole translation unit, and would load all
// of the precompiled header for that: most of the time that a file takes.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {
class ScopeSetter : public ASTConsumer {
  bool HandleTopLevelDecl(DeclGroupRef group) override {
    for (Decl *decl : group) {
      // An instantiation is reached through its template.
      auto *function = dyn_cast<FunctionDecl>(decl);
      if (function && function->isTemplateInstantiation())
        continue;
      const SourceManager &sources = decl->getASTContext().getSourceManager();
      if (!sources.isInSystemHeader(decl->getLocation()))
        scope.push_back(decl);
    }
    return true;
  }

  void HandleTranslationUnit(ASTContext &context) override {
    context.setTraversalScope(scope);
  }

  std::vector<Decl *> scope;
};

class SetScope : public PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeSetter>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};
} // namespace

static FrontendPluginRegistry::Add<SetScope>
    registration("fuse-tidy-scope", "Skips system headers");
