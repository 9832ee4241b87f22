// Registers the pass with clang, and lends Rust what LLVM's C API lacks. It holds no logic.

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/LoopSimplify.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

extern "C" void memtether_run(unsigned stage, Module *, FunctionAnalysisManager *, bool optimizes);

namespace {

struct Stage : PassInfoMixin<Stage> {
  unsigned number;
  bool optimizes;

  Stage(unsigned number, bool optimizes) : number(number), optimizes(optimizes) {}
  static bool isRequired() { return true; }
  static StringRef name() { return "memtether"; }

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &analyses) {
    auto &functions = analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();
    memtether_run(number, &module, &functions, optimizes);
    return PreservedAnalyses::none();
  }
};

auto add(unsigned stage) {
  return [stage](ModulePassManager &passes, OptimizationLevel level, auto...) {
    bool optimizes = level != OptimizationLevel::O0;
    if (stage > 0 && optimizes)
      passes.addPass(createModuleToFunctionPassAdaptor(LoopSimplifyPass()));
    passes.addPass(Stage(stage, optimizes));
  };
}

struct Text {
  const char *start;
  size_t length;

  Text(StringRef text = "") : start(text.data()), length(text.size()) {}
};

struct DebugFacts {
  Text name, file, directory;
  const DINode *type, *scope;
  uint64_t sizeInBits, offsetInBits;
  int64_t count;
  uint32_t tag, line, elements;
};

struct Recurrence {
  Value *first, *repeats;
  int64_t step;
};

} // namespace

extern "C" {

PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "memtether", "1", [](PassBuilder &builder) {
            builder.registerPipelineStartEPCallback(add(0));
            builder.registerOptimizerEarlyEPCallback(add(1));
            builder.registerOptimizerLastEPCallback(add(2));
          }};
}

// Instructions and functions.

BasicBlock *memtether_split_before(Instruction *at) { return at->getParent()->splitBasicBlock(at); }

void memtether_split_edge(BasicBlock *from, BasicBlock *to) { SplitEdge(from, to); }

void memtether_move_before(Instruction *moved, Instruction *at) { moved->moveBefore(*at->getParent(), at->getIterator()); }

void memtether_delete_block(BasicBlock *block) { DeleteDeadBlock(block); }

void memtether_merge_into_predecessor(BasicBlock *block) { MergeBlockIntoPredecessor(block); }

void memtether_erase_if_unused(Value *value) { RecursivelyDeleteTriviallyDeadInstructions(value); }

BasicBlock *memtether_case_for(SwitchInst *choice, ConstantInt *number) { return choice->findCaseValue(number)->getCaseSuccessor(); }

bool memtether_is_must_tail(CallBase *call) { return call->isMustTailCall(); }

bool memtether_only_reads(CallBase *call) { return call->onlyReadsMemory(); }

bool memtether_has_exact_definition(GlobalValue *global) { return global->hasExactDefinition(); }

bool memtether_is_interposable(GlobalValue *global) { return global->isInterposable(); }

bool memtether_refuses_sanitizers(GlobalValue *global) {
  return global->hasSanitizerMetadata() && global->getSanitizerMetadata().NoAddress;
}

Function *memtether_clone(Function *original, FunctionType *type, const char *suffix) {
  auto *clone = Function::Create(type, GlobalValue::ExternalLinkage, original->getName() + suffix, original->getParent());
  ValueToValueMapTy map;
  for (Argument &parameter : original->args())
    map[&parameter] = clone->getArg(parameter.getArgNo());
  SmallVector<ReturnInst *> returns;
  CloneFunctionInto(clone, original, map, CloneFunctionChangeType::LocalChangesOnly, returns);
  clone->setLinkage(GlobalValue::InternalLinkage);
  return clone;
}

void memtether_copy_call_details(CallBase *to, CallBase *from) {
  to->setAttributes(from->getAttributes());
  to->setCallingConv(from->getCallingConv());
  to->copyMetadata(*from);
}

// Globals.

void memtether_take_place_of(GlobalVariable *holder, GlobalAlias *alias, GlobalVariable *original, unsigned offset) {
  holder->copyAttributesFrom(original);
  holder->setLinkage(GlobalValue::PrivateLinkage);
  holder->copyMetadata(original, offset);
  alias->setLinkage(original->getLinkage());
  alias->setVisibility(original->getVisibility());
  alias->setDSOLocal(original->isDSOLocal());
  alias->setThreadLocalMode(original->getThreadLocalMode());
  alias->takeName(original);
}

void memtether_run_at_load(Function *function, int priority) { appendToGlobalCtors(*function->getParent(), function, priority); }

void memtether_run_at_unload(Function *function, int priority) { appendToGlobalDtors(*function->getParent(), function, priority); }

// Analyses.

void memtether_forget(FunctionAnalysisManager *analyses, Function *function) {
  analyses->invalidate(*function, PreservedAnalyses::none());
}

BasicBlock *memtether_dominator(FunctionAnalysisManager *analyses, BasicBlock *block) {
  auto *above = analyses->getResult<DominatorTreeAnalysis>(*block->getParent()).getNode(block)->getIDom();
  return above ? above->getBlock() : nullptr;
}

BasicBlock *memtether_loop_header(FunctionAnalysisManager *analyses, BasicBlock *block, bool ofOuterLoop) {
  Loop *loop = analyses->getResult<LoopAnalysis>(*block->getParent()).getLoopFor(block);
  if (loop && ofOuterLoop)
    loop = loop->getParentLoop();
  return loop ? loop->getHeader() : nullptr;
}

bool memtether_recurrence(FunctionAnalysisManager *analyses, Value *value, Instruction *beforeLoop, BasicBlock *header,
                          Recurrence *found) {
  Function &function = *header->getParent();
  auto &evolution = analyses->getResult<ScalarEvolutionAnalysis>(function);
  Loop *loop = analyses->getResult<LoopAnalysis>(function).getLoopFor(header);
  auto *affine = dyn_cast<SCEVAddRecExpr>(evolution.getSCEV(value));
  if (!affine || affine->getLoop() != loop)
    return false;
  auto *step = dyn_cast<SCEVConstant>(affine->getStepRecurrence(evolution));
  const SCEV *repeats = evolution.getBackedgeTakenCount(loop);
#if LLVM_VERSION_MAJOR >= 22
  SCEVExpander expander(evolution, "memtether", false);
#else
  SCEVExpander expander(evolution, function.getDataLayout(), "memtether", false);
#endif
  if (!step || isa<SCEVCouldNotCompute>(repeats) || !expander.isSafeToExpandAt(repeats, beforeLoop) ||
      !expander.isSafeToExpandAt(affine->getStart(), beforeLoop))
    return false;
  *found = {expander.expandCodeFor(affine->getStart(), value->getType(), beforeLoop),
            expander.expandCodeFor(repeats, repeats->getType(), beforeLoop), step->getAPInt().getSExtValue()};
  return true;
}

// Debug information.

const DINode *memtether_debug_variable(Value *storage) {
  if (auto *global = dyn_cast<GlobalVariable>(storage)) {
    SmallVector<DIGlobalVariableExpression *, 1> expressions;
    global->getDebugInfo(expressions);
    return expressions.empty() ? nullptr : expressions.front()->getVariable();
  }
  if (auto *alloca = dyn_cast<AllocaInst>(storage))
    for (DbgVariableRecord *assignment : at::getDVRAssignmentMarkers(alloca))
      return assignment->getVariable();
  auto declares = findDVRDeclares(storage);
  return declares.empty() ? nullptr : declares.front()->getVariable();
}

void memtether_debug_through(Value *storage, AllocaInst *cell) {
  DIBuilder builder(*cell->getModule());
  replaceDbgDeclare(storage, cell, builder, DIExpression::DerefBefore, 0);
}

void memtether_debug_types(Module *module, void *context, void (*visit)(void *, const DINode *)) {
  DebugInfoFinder finder;
  finder.processModule(*module);
  for (DIType *type : finder.types())
    visit(context, type);
}

const DINode *memtether_debug_element(const DICompositeType *type, unsigned index) { return type->getElements()[index]; }

void memtether_debug_facts(const DINode *node, DebugFacts *facts) {
  *facts = {};
  facts->tag = node->getTag();
  if (auto *variable = dyn_cast<DIVariable>(node)) {
    facts->name = variable->getName(), facts->file = variable->getFilename(), facts->directory = variable->getDirectory();
    facts->type = variable->getType(), facts->scope = variable->getScope(), facts->line = variable->getLine();
  }
  if (auto *scope = dyn_cast<DIScope>(node)) {
    facts->name = scope->getName(), facts->file = scope->getFilename(), facts->directory = scope->getDirectory();
    facts->scope = scope->getScope();
  }
  if (auto *type = dyn_cast<DIType>(node))
    facts->sizeInBits = type->getSizeInBits(), facts->offsetInBits = type->getOffsetInBits(), facts->line = type->getLine();
  if (auto *derived = dyn_cast<DIDerivedType>(node))
    facts->type = derived->getBaseType();
  if (auto *composite = dyn_cast<DICompositeType>(node))
    facts->type = composite->getBaseType(), facts->elements = composite->getElements().size();
  if (auto *range = dyn_cast<DISubrange>(node))
    if (auto *count = dyn_cast_if_present<ConstantInt *>(range->getCount()))
      facts->count = count->getSExtValue();
}

} // extern "C"
