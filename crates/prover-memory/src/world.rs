//! What memory holds before the function being proved starts: globals, the library's blocks and the caller's.
//!
//! The caller's memory is made up as it is read. Each value in it is an [`Input`], named by the way to it.

use crate::LARGEST_BLOCK;
use crate::block::{Block, BlockId, Library, Segment};
use crate::contents::{Background, Field};
use crate::element::Element;
use crate::value::{Data, Pointer, Target, Value};
use memtether_prover_domains::{Facts, Interval, Linear, Origin, Sign, Symbol};
use memtether_prover_ir::{Definition, GlobalId, Kind, Member, Op, Operand, Program, Tag, Type, TypeId, Types};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cell::{Cell, Ref, RefCell};
use std::hash::BuildHasher;
use std::rc::Rc;

/// How many pointers deep the caller's memory is followed.
const MAX_DEPTH: usize = 3;
const MAX_INITIAL_SCALARS: i128 = 1 << 16;
/// More string literals than this in one table become one [`Target::String`].
const MAX_LITERALS: usize = 4;

/// The type key of all that is not a struct.
pub const BUFFER: u64 = 0;
/// The type keys of functions that allocate and release, going by the names of the pointers to them.
pub const ALLOCATOR: u64 = 1;
pub const RELEASER: u64 = 2;

pub type InputId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Parameter(usize),
    /// The scalar of `width` bytes at an offset of an input's block or of a global.
    Load {
        from: BlockId,
        offset: i128,
        width: u64,
    },
    /// The length of the string that an input points to.
    Length(InputId),
    /// The product of two parameters.
    Product(usize, usize),
    /// How many elements of some size there are from where one parameter points to where another does.
    Distance {
        start: usize,
        end: usize,
        size: u64,
    },
}

/// A value that the function being proved is given.
#[derive(Clone, Debug)]
pub struct Input {
    pub source: Source,
    /// As C would spell it.
    pub name: String,
    pub kind: Kind,
    pub tag: Tag,
    /// Its value, or for a pointer whether it is present.
    pub symbol: Symbol,
    pub sign: Sign,
    /// The module whose types describe it, and what it points to.
    pub module: u32,
    pub pointee: Option<TypeId>,
    pub depth: usize,
    /// The same for all pointers to one type of struct.
    pub type_key: Option<u64>,
    /// Whether it has been accessed, after which its type is fixed.
    is_used: bool,
}

pub struct World<'p> {
    pub program: &'p Program,
    /// For each size of struct, the ways in which one of that size links to its own type.
    pub links: &'p FxHashMap<u64, Vec<Vec<u64>>>,
    /// Whether globals still have their first values, as when `main` starts.
    pub at_start: bool,
    /// Whether lists keep a count of their nodes, which takes more states.
    pub counts_nodes: bool,
    /// The names of the inputs that are taken to point to strings.
    pub strings: FxHashSet<String>,
    inputs: RefCell<Vec<Input>>,
    input_of_source: RefCell<FxHashMap<Source, InputId>>,
    pristine: RefCell<FxHashMap<BlockId, Rc<Block>>>,
    initial_elements: RefCell<FxHashMap<(GlobalId, Interval, i128, u64), Element>>,
    blocks_made: Cell<u32>,
}

/// See [`World::links`].
pub fn links_by_size(program: &Program) -> FxHashMap<u64, Vec<Vec<u64>>> {
    let mut all = FxHashMap::<u64, Vec<Vec<u64>>>::default();
    for types in program.modules.iter().map(|module| &module.types) {
        for ty in types.ids().map(Some) {
            if let (links @ [_, ..], Some(size)) = (&types.links(ty)[..], types.size(ty)) {
                let known = all.entry(size).or_default();
                known.extend((!known.iter().any(|old| old == links)).then(|| links.to_vec()));
            }
        }
    }
    all
}

impl<'p> World<'p> {
    pub fn new(program: &'p Program, links: &'p FxHashMap<u64, Vec<Vec<u64>>>, at_start: bool) -> Self {
        let (strings, inputs, input_of_source, pristine, initial_elements, blocks_made) = Default::default();
        Self {
            program,
            links,
            at_start,
            counts_nodes: false,
            strings,
            inputs,
            input_of_source,
            pristine,
            initial_elements,
            blocks_made,
        }
    }

    /// The ways in which a block may link to others of its type, going by its size.
    pub fn links_of(&self, block: &Block) -> &'p [Vec<u64>] {
        block.size.as_constant().and_then(|size| self.links.get(&(size as u64))).map_or(&[], |layouts| layouts)
    }

    pub fn new_block_id(&self) -> BlockId {
        BlockId::Local(self.blocks_made.replace(self.blocks_made.get() + 1))
    }

    pub fn inputs(&self) -> Ref<'_, Vec<Input>> {
        self.inputs.borrow()
    }

    pub fn input(&self, id: InputId) -> Ref<'_, Input> {
        Ref::map(self.inputs.borrow(), |inputs| &inputs[id as usize])
    }

    pub fn input_of_symbol(&self, symbol: Symbol) -> Option<InputId> {
        self.inputs().binary_search_by_key(&symbol, |input| input.symbol).ok().map(|at| at as InputId)
    }

    pub fn types(&self, module: u32) -> &'p Types {
        &self.program.module(module).types
    }

    /// The declared type of a global, or of what an input points to.
    pub fn type_of(&self, id: BlockId) -> Option<(&'p Types, Option<TypeId>)> {
        match id {
            BlockId::Global(global) => Some((self.types(global.module), self.program.global(global).variable.ty)),
            BlockId::Input(input) => Some((self.types(self.input(input).module), self.input(input).pointee)),
            _ => None,
        }
    }

    /// Like [`Self::type_of`], but for locals too.
    pub fn declared_type(&self, id: BlockId, block: &Block) -> Option<(&'p Types, Option<TypeId>)> {
        let Segment::Stack { site, .. } = block.segment else { return self.type_of(id) };
        let function = self.program.function(site.function);
        let Op::Allocate { variable, .. } = function.code[site.index as usize].op else { return None };
        Some((self.types(site.function.module), function.variables[variable?].ty))
    }

    /// Takes an input that is yet to be used to point to a struct, if it is declared to point to something smaller.
    /// That is how a `void *` gets the type of the variable that it is put in.
    pub fn retype(&self, id: InputId, module: u32, pointee: Option<TypeId>) {
        let input = &mut self.inputs.borrow_mut()[id as usize];
        let key = type_key(self.types(module), pointee);
        if key.is_some()
            && !input.is_used
            && self.types(module).size(pointee) > self.types(input.module).size(input.pointee)
        {
            (input.module, input.pointee, input.type_key) = (module, pointee, key);
        }
    }

    /// What an untracked pointer in the caller's memory is declared to point to: a struct, or else [`BUFFER`].
    pub fn declared_target(&self, id: BlockId, offset: &Linear) -> Option<u64> {
        let (types, ty) = self.type_of(id)?;
        let (path, member) = types.scalar_at(ty, u64::try_from(offset.as_constant()?).ok()?, 8)?;
        match types.resolve(types.pointee(member))? {
            (_, Type::Function(_)) => function_key(&path),
            (pointee, _) => declared_key(types, Some(pointee)),
        }
    }

    /// The start of a struct's last member, and all room after it, if `offset` is an index into that.
    pub fn last_member(&self, id: BlockId, offset: &Linear) -> Option<(Linear, u64)> {
        let (types, ty) = self.type_of(id)?;
        let start = i128::from(types.members(ty).last()?.offset);
        (start > 0 && offset.constant() >= start).then(|| (start.into(), LARGEST_BLOCK as u64))
    }

    pub fn note_used(&self, id: InputId) {
        self.inputs.borrow_mut()[id as usize].is_used = true;
    }

    pub fn type_key(&self, id: BlockId) -> Option<u64> {
        if let BlockId::Input(input) = id { self.input(input).type_key } else { None }
    }

    /// Rounds a range of bytes in an input's struct out to whole members, so that there are only so many ranges.
    pub(crate) fn member_bytes(&self, id: BlockId, bytes: Interval) -> Interval {
        let Some((types, ty)) = self.type_of(id).filter(|_| bytes.high - bytes.low >= 8) else { return bytes };
        let starts = || types.members(ty).iter().map(|member| i128::from(member.offset));
        let high = starts().filter(|&start| start > bytes.high).min().unwrap_or(LARGEST_BLOCK);
        Interval::new(starts().filter(|&start| start <= bytes.low).max().unwrap_or(0), high - 1)
            .hull(bytes.meet(Interval::new(0, LARGEST_BLOCK)))
    }

    /// The input that `source` names, which `describe` gives a name and a type if it is new.
    pub fn intern(
        &self,
        source: Source,
        (kind, tag, sign): (&Kind, Tag, Sign),
        facts: &Facts,
        describe: impl FnOnce() -> (String, u32, Option<TypeId>),
    ) -> Option<InputId> {
        if let Some(&known) = self.input_of_source.borrow().get(&source) {
            return Some(known);
        }
        let depth = match source {
            Source::Parameter(_) | Source::Product(..) | Source::Distance { .. } => 0,
            Source::Load { from: BlockId::Input(parent), .. } => self.input(parent).depth + 1,
            Source::Load { .. } => 1,
            Source::Length(string) => self.input(string).depth,
        };
        let (name, module, ty) = describe();
        let (types, pointee) = (self.types(module), self.types(module).pointee(ty));
        let (bits, sign) = match *kind {
            Kind::Integer(bits) if bits > 1 => (bits, types.sign(ty).unwrap_or(sign)),
            Kind::Integer(_) => (1, Sign::Unsigned),
            Kind::Pointer if depth <= MAX_DEPTH => (1, Sign::Unsigned),
            _ => return None,
        };
        let type_key = type_key(types, pointee);
        let symbol = facts.symbol(bits, sign, Origin::Input);
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(Input {
            source,
            name,
            kind: kind.clone(),
            tag,
            symbol,
            sign,
            module,
            pointee,
            depth,
            type_key,
            is_used: false,
        });
        self.input_of_source.borrow_mut().insert(source, inputs.len() as InputId - 1);
        Some(inputs.len() as InputId - 1)
    }

    pub fn value_of(&self, id: InputId) -> Value {
        let input = self.input(id);
        match input.kind {
            Kind::Integer(bits) => Value::integer(input.symbol, bits),
            _ => Pointer { present: input.symbol.into(), ..Pointer::to_block(BlockId::Input(id)) }.into(),
        }
    }

    /// The length of the string that an input points to.
    pub fn length_of(&self, string: InputId, facts: &Facts) -> Linear {
        let describe = || (format!("strlen({})", self.input(string).name), self.input(string).module, None);
        let id =
            self.intern(Source::Length(string), (&Kind::Integer(47), Tag::Plain(0), Sign::Unsigned), facts, describe);
        id.map(|id| self.input(id).symbol.into()).unwrap_or_default()
    }

    pub fn known_length_of(&self, string: InputId) -> Option<Linear> {
        self.input_of_source.borrow().get(&Source::Length(string)).map(|&id| self.input(id).symbol.into())
    }

    /// What the caller left at an offset of a block.
    pub(crate) fn input_value(
        &self,
        from: BlockId,
        offset: i128,
        kind: &Kind,
        tag: Tag,
        sign: Sign,
        facts: &Facts,
    ) -> Option<Value> {
        let (types, ty) = self.type_of(from)?;
        let (width, size) = (kind.size(), types.size(ty).map_or(1, i128::from));
        // The elements of an array are too many to be worth a name each.
        if offset < 0
            || *kind != Kind::Pointer
                && (offset >= size.max(8) && types.size(ty).is_some() && types.members(ty).is_empty()
                    || width == 1 && types.members(ty).is_empty())
        {
            return None;
        }
        let describe = || {
            let (base, module) = match from {
                BlockId::Global(global) => (self.program.global(global).variable.name.clone(), global.module),
                BlockId::Input(input) => (self.input(input).name.clone(), self.input(input).module),
                _ => Default::default(),
            };
            let is_global = matches!(from, BlockId::Global(_));
            let Some((path, found)) =
                types.scalar_at(ty, (offset % size) as u64, width).filter(|_| !is_global || offset < size)
            else {
                let cast = if *kind == Kind::Pointer { "void *".into() } else { format!("int{}_t ", width * 8) };
                return (
                    format!("*({cast}*)((char *){}{base} + {offset})", if is_global { "&" } else { "" }),
                    module,
                    None,
                );
            };
            let base = if base.starts_with('*') { format!("({base})") } else { base };
            let name = match (offset / size, path.strip_prefix('.')) {
                _ if is_global => format!("{base}{path}"),
                (0, Some(member)) => format!("{base}->{member}"),
                (0, None) if path.is_empty() => format!("*{base}"),
                (index, _) => format!("{base}[{index}]{path}"),
            };
            (name, module, found)
        };
        self.intern(Source::Load { from, offset, width }, (kind, tag, sign), facts, describe)
            .map(|id| self.value_of(id))
    }

    /// The size that `counted_by` gives an input's block: that of a struct's flexible array, or of a member's buffer.
    pub fn counted_size(&self, input: InputId, facts: &Facts) -> Option<Linear> {
        let counted = |holder: BlockId, wanted: &dyn Fn(&Member) -> bool| {
            let (types, ty) = self.type_of(holder)?;
            let member = types.members(ty).iter().find(|member| member.counted_by.is_some() && wanted(member))?;
            let counter = types.members(ty).iter().find(|other| Some(&other.name) == member.counted_by.as_ref())?;
            let width = types.size(counter.ty).filter(|&width| width <= 8)?;
            let count = self.input_value(
                holder,
                counter.offset.into(),
                &Kind::Integer(width as u8 * 8),
                Tag::Plain(width as u32),
                Sign::Signed,
                facts,
            )?;
            let (start, element) = match types.resolve(member.ty)?.1 {
                Type::Array { element, .. } => (member.offset, *element),
                _ => (0, types.pointee(member.ty)),
            };
            let Data::Integer(count, _) = count.data else { return None };
            Some(count * types.size(element).unwrap_or(1).into() + i128::from(start))
        };
        let (source, types) = (self.input(input).source, self.types(self.input(input).module));
        counted(BlockId::Input(input), &|member| matches!(types.resolve(member.ty), Some((_, Type::Array { .. }))))
            .or_else(|| {
                let Source::Load { from, offset, .. } = source else { return None };
                counted(from, &|member| i128::from(member.offset) == offset)
            })
    }

    /// Where a short range of a block has scalars, going by its declared type: offsets from `start`, and widths.
    pub(crate) fn scalars_of(
        &self,
        id: BlockId,
        background: Background,
        start: &Linear,
        length: i128,
    ) -> Vec<(i128, i128)> {
        let id = if let Background::Initializer(global) = background { BlockId::Global(global) } else { id };
        let Some((types, ty)) = self.type_of(id) else { return Vec::new() };
        let (size, first) = (types.size(ty).map_or(1, i128::from), start.constant().max(0));
        let found = (0..length).filter_map(|at| {
            let exists = |&width: &u64| {
                (first + at) % i128::from(width) == 0
                    && types.scalar_at(ty, ((first + at) % size) as u64, width).is_some()
            };
            [8, 4, 2].into_iter().find(exists).map(|width| (at, width.into()))
        });
        found.collect()
    }

    /// How best to read a scalar whose use is not known.
    pub fn kind_at(&self, id: BlockId, offset: &Linear, width: u64) -> Kind {
        let is_pointer = self.type_of(id).is_some_and(|(types, ty)| {
            let found = types.scalar_at(ty, offset.constant().max(0) as u64 % types.size(ty).unwrap_or(1), width);
            matches!(types.resolve(found.and_then(|found| found.1)), Some((_, Type::Pointer(_))))
        });
        match width {
            8 if is_pointer => Kind::Pointer,
            1..=8 => Kind::Integer(width as u8 * 8),
            _ => Kind::Other(width),
        }
    }

    /// The value of a constant operand of a module.
    pub fn constant(&self, module: u32, operand: &Operand, kind: &Kind) -> Value {
        match (operand, kind) {
            (&Operand::Integer(value), &Kind::Integer(bits)) => Value::integer(value, bits),
            (Operand::Zero | Operand::Integer(0), _) => Value::zero(kind),
            (Operand::Undefined, _) => Value::NOTHING,
            (&Operand::Address { name, offset, member }, _) => {
                let target = match self.program.definition(module, name) {
                    Definition::Global(global) => Target::Block(BlockId::Global(global)),
                    function => Target::Function(function),
                };
                let member = member.map(|member| (i128::from(member.offset).into(), member.size));
                Pointer { offset: i128::from(offset).into(), member, ..Pointer::to(target) }.into()
            }
            _ => Value::UNKNOWN,
        }
    }

    pub(crate) fn initial_value(&self, global: GlobalId, offset: i128, width: u64) -> Option<Value> {
        let (initializer, offset) = (self.program.global(global).initializer.as_ref()?, u64::try_from(offset).ok()?);
        let next = initializer.patches.partition_point(|patch| patch.0 + patch.1 <= offset);
        match initializer.patches.get(next).filter(|patch| patch.0 < offset + width) {
            Some((at, size, operand)) if (*at, *size) == (offset, width) => {
                Some(self.constant(global.module, operand, &Kind::Other(width)))
            }
            None if width <= 8 => {
                let byte = |at: u64| initializer.bytes.get((offset + at) as usize).copied().unwrap_or(0);
                let (bits, number) =
                    (width as u8 * 8, (0..width).fold(0, |sum, at| sum | i128::from(byte(at)) << (at * 8)));
                let (types, ty) = self.type_of(BlockId::Global(global))?;
                let is_signed = number >> (bits - 1) == 1
                    && types.sign(types.scalar_at(ty, offset, width).and_then(|found| found.1)) == Some(Sign::Signed);
                Some(Value::integer(if is_signed { number - (1 << bits) } else { number }, bits))
            }
            _ => Some(Value::UNKNOWN),
        }
    }

    /// What is true of each first value of `width` bytes in `extent`, at steps of `step` from its start.
    pub(crate) fn initial_element(&self, global: GlobalId, extent: Interval, step: i128, width: u64) -> Element {
        let (key, size) = ((global, extent, step, width), i128::from(self.program.global(global).size));
        if let Some(known) = self.initial_elements.borrow().get(&key) {
            return known.clone();
        }
        let (facts, step) = (Facts::default(), step.max(1));
        let first = if extent.low < 0 { extent.low.rem_euclid(step) } else { extent.low };
        let last = extent.high.min(size - 1) + 1 - i128::from(width);
        let mut all = if (last - first) / step > MAX_INITIAL_SCALARS || last < first {
            Element::anything()
        } else {
            Element::default()
        };
        for offset in (first..=last).step_by(step as usize).take(MAX_INITIAL_SCALARS as usize + 1) {
            let value = self.initial_value(global, offset, width).unwrap_or(Value::UNKNOWN);
            all = all.join(&facts, &Element::of(&value, &facts, &[]), &facts);
            let is_literal = |target: &Target| match *target {
                Target::Block(BlockId::Global(one)) => self.string_constant(one, 0).is_some(),
                other => other == Target::String,
            };
            if all.targets.len() > MAX_LITERALS
                && all.offsets == Some((Interval::point(0), 0))
                && all.targets.iter().all(is_literal)
            {
                all.targets = [Target::String].into();
            }
        }
        self.initial_elements.borrow_mut().insert(key, all.clone());
        all
    }

    /// The string at an offset of a constant global.
    pub fn string_constant(&self, global: GlobalId, offset: usize) -> Option<&'p [u8]> {
        let global = self.program.global(global);
        let initializer = global.initializer.as_ref().filter(|one| global.constant && one.patches.is_empty())?;
        let rest = initializer.bytes.get(offset..).unwrap_or_default();
        let length = rest.iter().position(|&byte| byte == 0).unwrap_or(rest.len());
        (((offset + length) as u64) < global.size).then(|| &rest[..length])
    }

    /// A block as it is when the function starts, and its type key.
    pub(crate) fn pristine(&self, id: BlockId, facts: &Facts) -> (Rc<Block>, Option<u64>) {
        let known = self.pristine.borrow().get(&id).cloned();
        let block = known.unwrap_or_else(|| {
            let block = Rc::new(self.make_pristine(id, facts));
            self.pristine.borrow_mut().insert(id, block.clone());
            block
        });
        (block, self.type_key(id))
    }

    fn make_pristine(&self, id: BlockId, facts: &Facts) -> Block {
        let library = |size: i128| Block::new(Segment::Library, size.into(), Background::Written);
        match id {
            BlockId::Global(global) => self.pristine_global(global, facts),
            BlockId::Input(input) => {
                let mut block = Block { open_ended: true, ..Block::new(Segment::Input, 0.into(), Background::Input) };
                if self.strings.contains(&self.input(input).name) {
                    block.contents.add_text(0.into(), self.length_of(input, facts));
                }
                block
            }
            BlockId::Library(Library::Errno) => library(4),
            BlockId::Library(Library::Tokens) => library(8),
            BlockId::Library(Library::CharacterTable(width)) => {
                Block { read_only: true, ..library(384 * i128::from(width)) }
            }
            BlockId::Library(Library::CharacterTablePointer(width)) => {
                let table = Pointer::to_block(BlockId::Library(Library::CharacterTable(width)));
                holding(Block { read_only: true, ..library(8) }, table.plus(&(128 * i128::from(width)).into()), facts)
            }
            BlockId::Library(Library::Stream(_)) | BlockId::Local(_) => Block { open_ended: true, ..library(0) },
        }
    }

    fn pristine_global(&self, id: GlobalId, facts: &Facts) -> Block {
        let global = self.program.global(id);
        let size = Linear::from(i128::from(global.size));
        let Some(initializer) = global.initializer.as_ref().filter(|_| global.constant || self.at_start) else {
            let background = if self.at_start || global.constant { Background::Written } else { Background::Input };
            let open_ended = global.initializer.is_none();
            let block =
                Block { open_ended, read_only: global.constant, ..Block::new(Segment::Global, size, background) };
            let stream =
                ["stdin", "stdout", "stderr"].iter().position(|&name| open_ended && name == global.variable.name);
            return match stream.map(|stream| Pointer::to_block(BlockId::Library(Library::Stream(stream as u8)))) {
                Some(stream) => holding(Block { read_only: true, ..block }, stream, facts),
                None => block,
            };
        };
        let is_zero = initializer.bytes.is_empty() && initializer.patches.is_empty();
        let mut block =
            Block::new(Segment::Global, size, if is_zero { Background::Zero } else { Background::Initializer(id) });
        block.read_only = global.constant;
        if initializer.patches.is_empty() {
            let last = global.size as usize - usize::from(global.size > 0);
            let first = initializer.bytes.iter().position(|&byte| byte == 0).unwrap_or(initializer.bytes.len());
            if initializer.bytes.get(last).is_none_or(|&byte| byte == 0) {
                block.contents.add_text((last as i128).into(), (last as i128).into());
            }
            if first <= last {
                block.contents.add_text(0.into(), (first as i128).into());
            }
        }
        block
    }
}

/// See [`Pointer::declared`].
pub fn declared_key(types: &Types, pointee: Option<TypeId>) -> Option<u64> {
    types.size(pointee).map(|_| type_key(types, pointee).unwrap_or(BUFFER))
}

/// [`ALLOCATOR`] or [`RELEASER`], if the last name in a path such as `stream->zalloc` suggests one.
pub fn function_key(path: &str) -> Option<u64> {
    let name = path.rsplit(['.', '>']).next()?.to_lowercase();
    let words = [("realloc", None), ("dealloc", Some(RELEASER)), ("alloc", Some(ALLOCATOR)), ("free", Some(RELEASER))];
    words.into_iter().find(|word| name.contains(word.0))?.1
}

fn type_key(types: &Types, ty: Option<TypeId>) -> Option<u64> {
    match types.resolve(ty)? {
        (_, Type::Record { name, size, .. }) => Some(FxBuildHasher.hash_one((name, size))),
        _ => None,
    }
}

fn holding(mut block: Block, pointer: Pointer, facts: &Facts) -> Block {
    let field = Field { offset: 0, width: 8, stride: 0, tag: Tag::Plain(8), value: pointer.into(), redundant: false };
    block.contents.set_field(field, facts);
    block
}
