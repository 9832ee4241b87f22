//! What can be told of a whole program without interpreting it: who calls whom, and at what cost.

use crate::contracts::Contracts;
use memtether_contracts::Contract;
use memtether_prover_ir::{Definition, FunctionId, GlobalId, Kind, Op, Operand, Program, Tag};
use memtether_prover_memory::links_by_size;
use rustc_hash::{FxHashMap, FxHashSet};

/// Functions after which other code runs at any time.
const CONCURRENCY: [&str; 5] = ["pthread_create", "thrd_create", "clone", "__kmpc_fork_call", "timer_create"];
/// Functions after which a block may be gone, whatever their contracts say.
const MAY_FREE: [&str; 6] = ["free", "realloc", "reallocarray", "setjmp", "_setjmp", "__sigsetjmp"];
/// How many times over a loop's body counts.
const LOOP_WEIGHT: u64 = 3;

#[derive(Default)]
pub struct Outline {
    /// The functions that it calls or takes the address of.
    pub mentions: Vec<FunctionId>,
    pub globals: Vec<GlobalId>,
    pub calls_indirectly: bool,
    /// An estimate of the work of analysing it with all its callees.
    pub cost: u64,
    /// Whether it or anything that it calls may free a block.
    pub may_free: bool,
    /// Whether it or anything that it calls has a loop.
    pub loops: bool,
    pub recursive: bool,
    pub address_taken: bool,
    pub called: bool,
    /// Its place in [`Overview::order`].
    pub rank: usize,
}

/// The functions that a new thread is seen to run, and the members of structs that they access.
pub struct Threads {
    functions: FxHashSet<FunctionId>,
    members: FxHashSet<Tag>,
}

impl Threads {
    /// Whether another thread may use what an instruction does, while `root` is being proved.
    pub fn reach(&self, root: FunctionId, op: &Op) -> bool {
        self.functions.contains(&root) || member_of(op).is_some_and(|member| self.members.contains(&member))
    }
}

fn member_of(op: &Op) -> Option<Tag> {
    match op {
        Op::Load(access) | Op::Store(access, _) => Some(access.tag).filter(|tag| matches!(tag, Tag::Member(_))),
        _ => None,
    }
}

pub struct Overview {
    outlines: FxHashMap<FunctionId, Outline>,
    /// Callees before callers, except in cycles.
    pub order: Vec<FunctionId>,
    pub links: FxHashMap<u64, Vec<Vec<u64>>>,
    /// The globals whose address another global starts out with.
    pub in_initializers: FxHashSet<GlobalId>,
    /// Missing if the program starts no thread.
    pub threads: Option<Threads>,
    pub has_destructors: bool,
    pub has_constructors: bool,
    /// Whether the locale may be another than "C".
    pub has_locale: bool,
}

impl Overview {
    pub fn new(program: &Program, contracts: &Contracts) -> Self {
        let names = || program.modules.iter().flat_map(|module| &module.names);
        let mut overview = Self {
            outlines: program.functions().map(|id| (id, Outline::default())).collect(),
            order: Vec::new(),
            links: links_by_size(program),
            in_initializers: FxHashSet::default(),
            threads: None,
            has_destructors: names().any(|name| name == "llvm.global_dtors"),
            has_locale: program.externals.iter().any(|name| name == "setlocale" || name == "uselocale"),
            has_constructors: names().any(|name| name == "llvm.global_ctors"),
        };
        for (module, number) in program.modules.iter().zip(0..) {
            for (_, _, operand) in
                module.globals.iter().flat_map(|global| &global.initializer).flat_map(|one| &one.patches)
            {
                match definition(program, number, operand) {
                    Some(Definition::Function(id)) => overview.outline_mut(id).address_taken = true,
                    Some(Definition::Global(id)) => _ = overview.in_initializers.insert(id),
                    _ => {}
                }
            }
        }
        program.functions().for_each(|id| overview.scan(program, id));
        if program.externals.iter().any(|name| CONCURRENCY.contains(&name.as_str())) {
            overview.threads = Some(overview.find_threads(program));
        }
        overview.find_releases(program, contracts);
        let mut search = Search::default();
        program.functions().for_each(|id| _ = overview.visit(program, id, &mut search));
        // Sorting by height keeps callees first, and lets threads work side by side.
        overview.order.sort_by_key(|id| search.heights[id]);
        for (rank, id) in overview.order.clone().into_iter().enumerate() {
            overview.outline_mut(id).rank = rank;
        }
        overview
    }

    pub fn outline(&self, id: FunctionId) -> &Outline {
        &self.outlines[&id]
    }

    fn outline_mut(&mut self, id: FunctionId) -> &mut Outline {
        self.outlines.entry(id).or_default()
    }

    fn scan(&mut self, program: &Program, id: FunctionId) {
        let (mut mentions, mut globals, mut calls_indirectly) = (Vec::new(), Vec::new(), false);
        for instruction in &program.function(id).code {
            let callee = if let Op::Call { callee, .. } = &instruction.op { Some(callee) } else { None };
            calls_indirectly |= matches!(callee, Some(Operand::Register(_)));
            instruction.op.operands(|operand| match definition(program, id.module, operand) {
                Some(Definition::Function(other)) => {
                    let is_call = callee.is_some_and(|callee| std::ptr::eq(callee, operand));
                    self.outline_mut(other).address_taken |= !is_call;
                    self.outline_mut(other).called |= is_call && other != id;
                    mentions.push(other);
                }
                Some(Definition::Global(global)) => globals.push(global),
                _ => {}
            });
        }
        // A table of functions that it reads is as good as a mention of each.
        globals.sort();
        globals.dedup();
        for global in &globals {
            let patches = program.global(*global).initializer.iter().flat_map(|one| &one.patches);
            let found = patches.filter_map(|patch| definition(program, global.module, &patch.2));
            mentions.extend(found.filter_map(|one| if let Definition::Function(id) = one { Some(id) } else { None }));
        }
        mentions.sort();
        mentions.dedup();
        let outline = self.outline_mut(id);
        (outline.mentions, outline.globals, outline.calls_indirectly) = (mentions, globals, calls_indirectly);
    }

    /// A depth-first search that finds cycles as Tarjan's does. Returns the earliest open function that it reaches.
    fn visit(&mut self, program: &Program, id: FunctionId, search: &mut Search) -> usize {
        if let Some(&known) = search.numbers.get(&id) {
            return known;
        }
        let own = search.numbers.len();
        search.numbers.insert(id, own);
        search.open.push(id);
        let mentions = self.outline(id).mentions.clone();
        let earliest = mentions.iter().map(|&other| self.visit(program, other, search)).min().unwrap_or(usize::MAX);
        let height = mentions.iter().filter_map(|other| search.heights.get(other)).max().map_or(0, |height| height + 1);
        search.heights.insert(id, height);
        self.order.push(id);
        let cost = self.cost(program, id);
        let loops = program.function(id).blocks.iter().any(|block| block.loop_end.is_some())
            || mentions.iter().any(|&other| self.outline(other).loops);
        let outline = self.outline_mut(id);
        (outline.cost, outline.loops, outline.recursive) = (cost, loops, earliest <= own);
        if earliest < own {
            return earliest;
        }
        while let Some(member) = search.open.pop() {
            search.numbers.insert(member, usize::MAX);
            if member == id {
                break;
            }
            // Any function of a cycle may lead to all of it.
            self.outline_mut(member).cost = cost;
        }
        usize::MAX
    }

    fn cost(&self, program: &Program, id: FunctionId) -> u64 {
        let function = program.function(id);
        let mut open_loops = Vec::new();
        let costs = function.blocks.iter().enumerate().map(|(label, block)| {
            open_loops.retain(|&end| end > label);
            open_loops.extend(block.loop_end);
            let each = function.code[block.code.clone()].iter().map(|instruction| match &instruction.op {
                Op::Call { callee, .. } => match definition(program, id.module, callee) {
                    Some(Definition::Function(other)) => self.outline(other).cost.saturating_add(1),
                    _ => 4,
                },
                _ => 1,
            });
            each.fold(0, u64::saturating_add).saturating_mul(LOOP_WEIGHT.saturating_pow(open_loops.len() as u32))
        });
        costs.fold(0, u64::saturating_add)
    }

    fn find_releases(&mut self, program: &Program, contracts: &Contracts) {
        let is_harmless = |name: &String| {
            let known = contracts.external(name);
            let is_plain =
                |contract: &Contract| contract.never_returns() || !contract.may_free() && !contract.may_call_back();
            name.starts_with("llvm.")
                || !known.is_empty() && known.iter().all(is_plain) && !MAY_FREE.contains(&name.as_str())
        };
        let harmless: Vec<_> = program.externals.iter().map(is_harmless).collect();
        let frees = |id: FunctionId| {
            program.function(id).code.iter().any(|instruction| match &instruction.op {
                Op::Call { callee, .. } => match definition(program, id.module, callee) {
                    Some(Definition::External(name)) => !harmless[name as usize],
                    other => !matches!(other, Some(Definition::Function(_))),
                },
                other => matches!(other, Op::Unmodelled { .. }),
            })
        };
        let mut callers = FxHashMap::<FunctionId, Vec<FunctionId>>::default();
        program.functions().for_each(|id| {
            self.outline(id).mentions.iter().for_each(|&callee| callers.entry(callee).or_default().push(id))
        });
        let mut queue: Vec<_> = program.functions().filter(|&id| frees(id)).collect();
        while let Some(id) = queue.pop() {
            self.outline_mut(id).may_free = true;
            queue.extend(callers.remove(&id).unwrap_or_default());
        }
    }

    fn find_threads(&self, program: &Program) -> Threads {
        let may_start = |&id: &FunctionId| {
            let function = program.function(id);
            let takes_pointer = matches!(&function.parameters[..], [only] if only.kind == Kind::Pointer && program.module(id.module).types.pointee(only.variable.ty).is_none());
            self.outline(id).address_taken
                && (takes_pointer && function.result.size() > 0 || function.name.contains("omp_outlined"))
        };
        let mut queue: Vec<_> = program.functions().filter(may_start).collect();
        let mut functions: FxHashSet<_> = queue.iter().copied().collect();
        while let Some(id) = queue.pop() {
            queue.extend(self.outline(id).mentions.iter().filter(|&&other| functions.insert(other)));
        }
        let members = functions
            .iter()
            .flat_map(|&id| &program.function(id).code)
            .filter_map(|instruction| member_of(&instruction.op))
            .collect();
        Threads { functions, members }
    }

    /// The globals that a call to a function may name, or nothing if it may name any.
    pub fn globals_named_by(&self, id: FunctionId) -> Option<FxHashSet<GlobalId>> {
        let (mut seen, mut queue, mut globals) = (FxHashSet::from_iter([id]), vec![id], FxHashSet::default());
        while let Some(outline) = queue.pop().map(|id| self.outline(id)) {
            (!outline.calls_indirectly).then_some(())?;
            globals.extend(&outline.globals);
            queue.extend(outline.mentions.iter().filter(|&&other| seen.insert(other)));
        }
        Some(globals)
    }
}

#[derive(Default)]
struct Search {
    /// The order in which functions were reached, or `usize::MAX` once their cycle is complete.
    numbers: FxHashMap<FunctionId, usize>,
    open: Vec<FunctionId>,
    heights: FxHashMap<FunctionId, usize>,
}

fn definition(program: &Program, module: u32, operand: &Operand) -> Option<Definition> {
    if let Operand::Address { name, .. } = operand { Some(program.definition(module, *name)) } else { None }
}
