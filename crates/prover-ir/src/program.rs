//! Links modules by name, as the linker would.

use crate::code::{Function, Linkage, Name};
use crate::module::{Global, Module};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId {
    pub module: u32,
    pub index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId {
    pub module: u32,
    pub index: u32,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Definition {
    Function(FunctionId),
    /// A definition, or the first declaration if no module has one.
    Global(GlobalId),
    /// A function that no module defines, or a name that several do. This indexes [`Program::externals`].
    External(u32),
}

#[derive(Debug)]
pub struct Program {
    pub modules: Vec<Module>,
    pub externals: Vec<String>,
    /// For each module, what each of its names stands for.
    definitions: Vec<Vec<Definition>>,
}

/// How well a definition claims its name against others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Declared,
    Weak,
    Strong,
    Local,
}

fn claims(module: &Module, number: u32) -> impl Iterator<Item = (Name, Claim, Definition)> {
    let claim = |linkage| match linkage {
        Linkage::Local => Claim::Local,
        Linkage::Weak => Claim::Weak,
        Linkage::Strong => Claim::Strong,
    };
    let functions = module.functions.iter().zip(0..).map(move |(function, index)| {
        (function.symbol, claim(function.linkage), Definition::Function(FunctionId { module: number, index }))
    });
    functions.chain(module.globals.iter().zip(0..).map(move |(global, index)| {
        let claim = if global.initializer.is_some() { claim(global.linkage) } else { Claim::Declared };
        (global.symbol, claim, Definition::Global(GlobalId { module: number, index }))
    }))
}

impl Program {
    /// A build may make several programs, so a name may have several strong definitions. Each module then uses its
    /// own, and for other modules the name is external.
    pub fn link(modules: Vec<Module>) -> Self {
        let mut exported: FxHashMap<&str, (Claim, Option<Definition>)> = FxHashMap::default();
        for (module, number) in modules.iter().zip(0..) {
            for (name, claim, definition) in claims(module, number).filter(|entry| entry.1 != Claim::Local) {
                let best = exported.entry(&module.names[name as usize]).or_insert((claim, Some(definition)));
                if claim > best.0 {
                    *best = (claim, Some(definition));
                } else if claim == Claim::Strong && best.1 != Some(definition) {
                    best.1 = None;
                }
            }
        }
        let mut externals = Vec::new();
        let mut definitions = Vec::new();
        for (module, number) in modules.iter().zip(0..) {
            let own = claims(module, number).filter(|entry| entry.1 >= Claim::Strong);
            let own: FxHashMap<_, _> = own.map(|(name, _, definition)| (name, definition)).collect();
            let resolved = module.names.iter().zip(0..).map(|(text, name)| {
                own.get(&name).copied().unwrap_or_else(|| {
                    *exported.entry(text).or_insert((Claim::Declared, None)).1.get_or_insert_with(|| {
                        externals.push(text.clone());
                        Definition::External(externals.len() as u32 - 1)
                    })
                })
            });
            definitions.push(resolved.collect());
        }
        Self { modules, externals, definitions }
    }

    pub fn definition(&self, module: u32, name: Name) -> Definition {
        self.definitions[module as usize][name as usize]
    }

    pub fn module(&self, module: u32) -> &Module {
        &self.modules[module as usize]
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.module(id.module).functions[id.index as usize]
    }

    pub fn global(&self, id: GlobalId) -> &Global {
        &self.module(id.module).globals[id.index as usize]
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionId> + '_ {
        let modules = self.modules.iter().zip(0..);
        modules.flat_map(|(one, module)| (0..one.functions.len() as u32).map(move |index| FunctionId { module, index }))
    }
}
