//! Whose fault a finding inside a library is, which its stack tells for every engine alike.

use std::collections::HashMap;

use memtether_contracts::{File, Table};
use memtether_finding::{Blame, Finding, Frame, Kind};
use object::{Object, ObjectSymbol, ReadCache};

use crate::frames::{base_name, is_c_library, is_shared_library};

/// A call from one module into a library.
pub struct Entry<'a> {
    pub call: &'a Frame,
    /// The outermost frame in the library.
    pub callee: &'a Frame,
}

fn is_library(frame: &Frame) -> bool {
    is_shared_library(&frame.module)
}

/// The calls into libraries that are in progress, innermost first, back to the program's own code.
pub fn entries(stack: &[Frame]) -> impl Iterator<Item = Entry<'_>> {
    let pairs = stack.iter().zip(stack.iter().skip(1)).take_while(|(callee, _)| is_library(callee));
    pairs.filter(|(callee, call)| callee.module != call.module).map(|(callee, call)| Entry { call, callee })
}

pub fn can_be_blamed(finding: &Finding) -> bool {
    finding.kind.is_bad_access()
        || matches!(finding.kind, Kind::DoubleFree | Kind::InvalidFree | Kind::MismatchedFree | Kind::BadArgument)
}

#[derive(Default)]
pub struct Judge {
    users: Option<Table>,
    is_checked: HashMap<String, bool>,
}

impl Judge {
    /// For a finding inside calls of which none has been found to break its contract.
    pub fn assign(&mut self, finding: &mut Finding) {
        let Some(innermost) = finding.stack.first().filter(|it| is_library(it) && can_be_blamed(finding)) else {
            return;
        };
        let is_in_c_library = is_c_library(&innermost.module);
        // The C library is taken to be right.
        let entries: Vec<_> = entries(&finding.stack).filter(|entry| !is_c_library(&entry.callee.module)).collect();
        if let Some(kept) = entries.iter().rev().find(|entry| self.has_contract(entry.callee)) {
            let function = &kept.callee.function;
            finding.notes.push(format!("the call kept the contract of `{function}`, so the fault is the library's"));
            finding.blame = Some(Blame::Library);
        } else if finding.blame.is_none() && is_in_c_library {
            finding.blame = Some(Blame::Caller);
        } else if let (None, Some(entry)) = (finding.blame, entries.first())
            && !self.is_checked(&entry.callee.module)
        {
            let library = base_name(&entry.callee.module);
            finding
                .notes
                .push(format!("the fault is inside {library}; no contract says whether the call into it was right"));
            finding.blame = Some(Blame::Library);
        }
    }

    fn has_contract(&mut self, frame: &Frame) -> bool {
        let users = self.users.get_or_insert_with(|| {
            let mut table = Table::default();
            let paths = std::env::var_os(memtether_contracts::VARIABLE).unwrap_or_default();
            let texts = std::env::split_paths(&paths).flat_map(std::fs::read);
            texts.flat_map(|text| File::parse(&String::from_utf8_lossy(&text))).for_each(|file| table.add(&file));
            table
        });
        let contract = users.lookup(&frame.function).or_else(|| memtether_contracts::lookup(&frame.function));
        contract.is_some_and(|contract| contract.belongs_to(base_name(&frame.module).as_bytes()))
    }

    /// A library that `memtether cc` built is a part of the program like any other.
    fn is_checked(&mut self, module: &str) -> bool {
        *self.is_checked.entry(module.into()).or_insert_with(|| {
            let Ok(contents) = std::fs::File::open(module).map(ReadCache::new) else { return false };
            let is_ours = |name: &str| name.starts_with("__memtether");
            object::File::parse(&contents)
                .is_ok_and(|file| file.dynamic_symbols().any(|it| it.name().is_ok_and(is_ours)))
        })
    }
}

#[test]
fn a_program_is_no_library_whatever_its_name() {
    for (module, blame) in [("/a/test.solver", None), ("/a/libtest.so.1", Some(Blame::Library))] {
        let stack = [module, "/lib/libc.so.6"].map(|module| Frame { module: module.into(), ..Frame::default() });
        let mut finding = Finding::new(Kind::OutOfBounds, "", stack.into());
        Judge::default().assign(&mut finding);
        assert_eq!(finding.blame, blame, "{module}");
    }
}
