//! Reading where a function keeps its locals.
#![expect(non_upper_case_globals, reason = "DWARF's names")]

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Range;
use gimli::{AttributeValue as Value, DebugInfoOffset, EndianSlice, LittleEndian, Operation, UnitOffset, constants::*};
use memtether_finding::raw::Variable;
use memtether_translator::ImageFile;
use memtether_translator::iced_x86::{Decoder, Mnemonic, Register};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a> = gimli::UnitRef<'a, Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// References may form a loop.
const MOST_HOPS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// The stack pointer before the call.
    FrameEnd,
    FramePointer,
    StackPointer,
}

/// A function, as it is at one of its instructions.
pub struct Function {
    pub base: Base,
    pub slots: Vec<Slot>,
    /// The size of the largest variable that may be in the frame at a place that we do not know.
    pub largest_unplaced: u64,
    pub is_c: bool,
    pub is_optimised: bool,
}

pub struct Slot {
    pub offsets: Range<isize>,
    pub is_in_scope: bool,
    pub variable: Variable,
}

/// Each range of code by its start, with its end.
type Ranges<T> = BTreeMap<u64, (u64, T)>;

fn at<T: Copy>(ranges: &Ranges<T>, pc: u64) -> Option<T> {
    ranges.range(..=pc).next_back().filter(|(_, (end, _))| pc < *end).map(|(_, &(_, value))| value)
}

#[derive(Default)]
pub struct Index {
    units: Option<Ranges<DebugInfoOffset>>,
    functions: BTreeMap<DebugInfoOffset, Ranges<UnitOffset>>,
}

fn collect(ranges: gimli::Result<gimli::RangeIter<Bytes>>) -> Vec<Range<u64>> {
    let Ok(mut ranges) = ranges else { return Vec::new() };
    // What the linker has dropped starts at zero or one.
    core::iter::from_fn(|| ranges.next().ok()?).map(|it| it.begin..it.end).filter(|it| it.start > 1).collect()
}

impl Index {
    pub fn function_at(&mut self, file: &ImageFile, bias: usize, pc: usize) -> Option<Function> {
        let section = |id: gimli::SectionId| {
            Ok::<_, ()>(Bytes::new(file.section(id.name()).map_or(&[], |it| it.1), LittleEndian))
        };
        let (dwarf, pc) = (gimli::Dwarf::load(section).ok()?, (pc - bias) as u64);
        let units = self.units.get_or_insert_with(|| {
            let (mut headers, mut units) = (dwarf.units(), Ranges::new());
            while let Ok(Some(header)) = headers.next() {
                let (Some(offset), Ok(unit)) = (header.debug_info_offset(), dwarf.unit(header)) else {
                    continue;
                };
                units.extend(collect(dwarf.unit_ranges(&unit)).into_iter().map(|it| (it.start, (it.end, offset))));
            }
            units
        });
        let offset = at(units, pc)?;
        let unit = dwarf.unit(dwarf.debug_info.header_from_offset(offset).ok()?).ok()?;
        let unit = unit.unit_ref(&dwarf);
        let functions = self.functions.entry(offset).or_insert_with(|| list_functions(unit).unwrap_or_default());
        read_function(unit, at(functions, pc)?, pc, bias)
    }
}

fn list_functions(unit: Unit) -> gimli::Result<Ranges<UnitOffset>> {
    let (mut entries, mut functions) = (unit.entries_raw(None)?, Ranges::new());
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let has_frame = || abbreviation.attributes().iter().any(|it| it.name() == DW_AT_frame_base);
        if abbreviation.tag() == DW_TAG_subprogram && has_frame() {
            let ranges = collect(unit.die_ranges(&unit.entry(offset)?));
            functions.extend(ranges.into_iter().map(|it| (it.start, (it.end, offset))));
        }
        entries.skip_attributes(abbreviation.attributes())?;
    }
    Ok(functions)
}

fn follow<'a>(unit: Unit<'a>, reference: Value<Bytes<'a>>) -> Option<Entry<'a>> {
    let Value::UnitRef(offset) = reference else { return None };
    unit.unit.entry(offset).ok()
}

/// An inlined or out-of-line copy leaves most attributes to its original.
fn inherited<'a>(unit: Unit<'a>, entry: &Entry<'a>, name: DwAt) -> Option<Value<Bytes<'a>>> {
    let original = |entry: &Entry<'a>| {
        follow(unit, entry.attr_value(DW_AT_abstract_origin).or(entry.attr_value(DW_AT_specification))?)
    };
    core::iter::successors(Some(entry.clone()), original).take(MOST_HOPS).find_map(|entry| entry.attr_value(name))
}

fn text<'a>(unit: Unit<'a>, value: Option<Value<Bytes<'a>>>) -> String {
    value.and_then(|value| unit.attr_string(value).ok()).map(|it| it.to_string_lossy().into()).unwrap_or_default()
}

fn only_operation<'a>(unit: Unit<'a>, value: Value<Bytes<'a>>) -> Option<Operation<Bytes<'a>>> {
    let mut operations = value.exprloc_value()?.operations(unit.encoding());
    operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
}

/// A type's size, and its element's if it is an array.
fn sizes<'a>(unit: Unit<'a>, reference: Value<Bytes<'a>>, hops: usize) -> Option<(u64, u64)> {
    let entry = follow(unit, reference).filter(|_| hops < MOST_HOPS)?;
    let inner = || sizes(unit, entry.attr_value(DW_AT_type)?, hops + 1);
    match entry.tag() {
        DW_TAG_array_type if entry.attr_value(DW_AT_GNU_vector).is_none() => {
            let (element, _) = inner()?;
            let mut tree = unit.entries_tree(Some(entry.offset())).ok()?;
            let (mut dimensions, mut size) = (tree.root().ok()?.children(), element);
            while let Some(dimension) = dimensions.next().ok()? {
                let number = |name| dimension.entry().attr_value(name)?.udata_value();
                size = size.checked_mul(number(DW_AT_count).or_else(|| number(DW_AT_upper_bound)?.checked_add(1))?)?;
            }
            Some((size, element))
        }
        DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type => inner(),
        DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => Some((8, 0)),
        _ => Some((entry.attr_value(DW_AT_byte_size)?.udata_value()?, 0)),
    }
}

fn file_name<'a>(unit: Unit<'a>, index: Value<Bytes<'a>>) -> Option<String> {
    let (Value::FileIndex(index), header) = (index, unit.unit.line_program.as_ref()?.header()) else { return None };
    let file = header.file(index)?;
    let directory = unit.unit.comp_dir.map(|it| it.to_string_lossy().into()).unwrap_or_default();
    let parts = [directory, text(unit, file.directory(header)), text(unit, Some(file.path_name()))];
    Some(parts[parts.iter().rposition(|part| part.starts_with('/')).unwrap_or(0)..].join("/"))
}

fn read_slot<'a>(unit: Unit<'a>, entry: &Entry<'a>, parent: &str, is_in_scope: bool) -> Option<Slot> {
    let Operation::FrameOffset { offset } = only_operation(unit, entry.attr_value(DW_AT_location)?)? else {
        return None;
    };
    let attribute = |name| inherited(unit, entry, name);
    let Some((size, element_size)) = attribute(DW_AT_type).and_then(|it| sizes(unit, it, 0)) else {
        // It may be the larger of two that share a slot, so the other's size says nothing.
        return Some(Slot {
            offsets: offset as isize..isize::MAX / 2,
            is_in_scope: false,
            variable: Variable::default(),
        });
    };
    let variable = Variable {
        name: text(unit, attribute(DW_AT_name)),
        type_name: String::new(),
        element_size,
        parent: parent.into(),
        file: attribute(DW_AT_decl_file).and_then(|index| file_name(unit, index)).unwrap_or_default(),
        line: attribute(DW_AT_decl_line).and_then(|line| line.udata_value()).unwrap_or(0) as u32,
    };
    Some(Slot { offsets: offset as isize..offset.checked_add_unsigned(size)? as isize, is_in_scope, variable })
}

/// For a variable that has no slot: its size, if it may be in the frame all the same.
fn unplaced_size<'a>(unit: Unit<'a>, entry: &Entry<'a>) -> Option<u64> {
    let attribute = |name| inherited(unit, entry, name);
    let size = || attribute(DW_AT_type).and_then(|it| sizes(unit, it, 0)).map(|(size, _)| size);
    let Some(location) = attribute(DW_AT_location) else {
        let is_elsewhere = attribute(DW_AT_declaration).or(attribute(DW_AT_const_value)).is_some();
        return size().filter(|&size| !is_elsewhere && size > size_of::<usize>() as u64);
    };
    let is_in_memory = |location: Value<Bytes<'a>>| {
        matches!(only_operation(unit, location), Some(Operation::FrameOffset { .. } | Operation::RegisterOffset { .. }))
    };
    let is_in_frame = match unit.attr_locations(location).ok()? {
        Some(mut list) => core::iter::from_fn(|| list.next().ok()?).any(|it| is_in_memory(Value::Exprloc(it.data))),
        None => is_in_memory(location),
    };
    is_in_frame.then(|| size().unwrap_or(u64::MAX))
}

fn read_function(unit: Unit, offset: UnitOffset, pc: u64, bias: usize) -> Option<Function> {
    let (root, function) =
        (unit.unit.entry(UnitOffset(unit.header.header_size())).ok()?, unit.unit.entry(offset).ok()?);
    let base = match only_operation(unit, function.attr_value(DW_AT_frame_base)?)? {
        Operation::CallFrameCFA => Base::FrameEnd,
        Operation::Register { register: gimli::X86_64::RBP } => Base::FramePointer,
        Operation::Register { register: gimli::X86_64::RSP } => Base::StackPointer,
        _ => return None,
    };
    if base == Base::StackPointer
        && !collect(unit.die_ranges(&function)).into_iter().all(|code| has_fixed_frame(code, bias))
    {
        return None;
    }
    // For each level of nesting, whether it is in scope and which function it belongs to.
    let (mut scopes, mut largest_unplaced) = (Vec::new(), 0);
    let (mut entries, mut slots) = (unit.unit.entries_at_offset(offset).ok()?, Vec::new());
    while let Some(entry) = entries.next_dfs().ok()? {
        let depth = entry.depth();
        if depth <= 0 && !scopes.is_empty() {
            break;
        }
        scopes.truncate(depth as usize);
        let (mut is_in_scope, mut parent) = scopes.last().cloned().unwrap_or((true, String::new()));
        match entry.tag() {
            DW_TAG_variable | DW_TAG_formal_parameter => match read_slot(unit, entry, &parent, is_in_scope) {
                Some(slot) => slots.push(slot),
                None => largest_unplaced = largest_unplaced.max(unplaced_size(unit, entry).unwrap_or(0)),
            },
            DW_TAG_subprogram | DW_TAG_inlined_subroutine | DW_TAG_lexical_block => {
                is_in_scope &= collect(unit.die_ranges(entry)).iter().any(|code| code.contains(&pc));
                parent = inherited(unit, entry, DW_AT_name).map_or(parent, |name| text(unit, Some(name)));
            }
            _ => {}
        }
        scopes.push((is_in_scope, parent));
    }
    let producer = text(unit, root.attr_value(DW_AT_producer));
    let is_optimised = match producer.starts_with("GNU") {
        true => {
            !producer.contains(" -g") || producer.rsplit_once(" -O").is_some_and(|(_, level)| !level.starts_with('0'))
        }
        false => {
            [DW_AT_call_all_calls, DW_AT_GNU_all_call_sites].into_iter().any(|name| function.attr_value(name).is_some())
        }
    };
    const C17: DwLang = DwLang(0x2c);
    let is_c = matches!(
        root.attr_value(DW_AT_language),
        Some(Value::Language(DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | C17))
    );
    let is_known = producer.starts_with("GNU C") || producer.contains("clang") && !producer.contains("rustc");
    is_known.then_some(Function { base, slots, largest_unplaced, is_c, is_optimised })
}

/// Clang counts from the stack pointer even in a function that moves it to pass arguments.
fn has_fixed_frame(code: Range<u64>, bias: usize) -> bool {
    let mut bytes = alloc::vec![0; code.end.saturating_sub(code.start).min(1 << 20) as usize];
    let is_read = memtether_translator::memory::read_bytes(code.start as usize + bias, &mut bytes).is_ok();
    let grows = |it: &memtether_translator::iced_x86::Instruction| {
        it.op0_register() == Register::RSP && it.mnemonic() == Mnemonic::Sub
    };
    let mut body = Decoder::new(64, &bytes, 0).into_iter().skip_while(|it| !grows(it));
    is_read && body.next().is_some() && !body.any(|it| grows(&it) || it.mnemonic() == Mnemonic::Push)
}
