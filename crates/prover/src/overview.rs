//! What can be told of a whole program without interpreting it: who calls whom, and at what cost.

use memtether_prover_ir::{Definition, FunctionId, GlobalId, Op, Operand, Program};
use memtether_prover_memory::links_by_size;
use rustc_hash::{FxHashMap, FxHashSet};

/// Functions after which other code runs at any time.
const CONCURRENCY: [&str; 5] = ["pthread_create", "thrd_create", "clone", "__kmpc_fork_call", "timer_create"];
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
    pub recursive: bool,
    pub address_taken: bool,
    pub called: bool,
    /// Its place in [`Overview::order`].
    pub rank: usize,
}

pub struct Overview {
    outlines: FxHashMap<FunctionId, Outline>,
    /// Callees before callers, except in cycles.
    pub order: Vec<FunctionId>,
    pub links: FxHashMap<u64, Vec<Vec<u64>>>,
    /// The globals whose address another global starts out with.
    pub in_initializers: FxHashSet<GlobalId>,
    pub has_threads: bool,
    pub has_constructors: bool,
    /// Whether the locale may be another than "C".
    pub has_locale: bool,
}

impl Overview {
    pub fn new(program: &Program) -> Self {
        let mut overview = Self {
            outlines: program.functions().map(|id| (id, Outline::default())).collect(),
            order: Vec::new(),
            links: links_by_size(program),
            in_initializers: FxHashSet::default(),
            has_threads: program.externals.iter().any(|name| CONCURRENCY.contains(&name.as_str())),
            has_locale: program.externals.iter().any(|name| name == "setlocale" || name == "uselocale"),
            has_constructors: program
                .modules
                .iter()
                .flat_map(|module| &module.names)
                .any(|name| name == "llvm.global_ctors"),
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
        let outline = self.outline_mut(id);
        (outline.cost, outline.recursive) = (cost, earliest <= own);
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
