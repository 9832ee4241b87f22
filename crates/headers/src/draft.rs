//! Drafts contracts from a header's prototypes and attributes.

use crate::compiler::{Compiler, includes};
use crate::declarations::Declarations;
use crate::types::{Attribute, Function, Kind, Type, word};
use anyhow::Result;
use std::collections::{BTreeSet, HashMap, HashSet};

/// The limit of the contracts language.
const MAX_PARAMETERS: usize = 16;

/// Words that an expression would not take for a parameter's name.
const RESERVED: &str = "result printed string wide vector all for null and or at if struct union min max";

/// A contract for each function that the headers themselves declare.
pub fn draft(headers: &[&str], compiler: &Compiler) -> Result<String> {
    let source = includes(headers.iter().copied());
    let declarations = Declarations::parse(&compiler.preprocess(&source)?);
    let functions = merged(&declarations);
    let closers = functions
        .iter()
        .flat_map(|function| attributes(function, "malloc"))
        .filter_map(|arguments| Some((arguments.first()?.as_str(), position(arguments.get(1)).unwrap_or(0))));
    let mut drafter = Drafter { all: &declarations, closers: closers.collect(), types: BTreeSet::new() };
    let rows: String = functions.iter().map(|function| drafter.row(function)).collect();
    anyhow::ensure!(!rows.is_empty(), "`{}` declares no function of its own", headers.join("`, `"));

    let mut text: String = headers.iter().map(|header| format!("header \"{header}\"\n")).collect();
    let sizes: Vec<_> = drafter.types.iter().map(|name| format!("sizeof({name})")).collect();
    for (name, size) in drafter.types.iter().zip(compiler.evaluate(&source, &sizes)?) {
        text += &format!("type {name} = {}\n", size.unwrap_or(0));
    }
    Ok(format!("{text}\n{rows}"))
}

/// Each function once, with the attributes of all its declarations.
fn merged(declarations: &Declarations) -> Vec<Function> {
    let mut functions: Vec<Function> = Vec::new();
    let mut places = HashMap::new();
    for function in declarations.functions.iter().filter(|function| function.in_named_header && !function.is_static) {
        let place = *places.entry(&function.symbol).or_insert(functions.len());
        match functions.get_mut(place) {
            Some(earlier) => earlier.attributes.extend(function.attributes.iter().cloned()),
            None => functions.push(function.clone()),
        }
    }
    functions
}

fn attributes<'a>(function: &'a Function, name: &'a str) -> impl Iterator<Item = &'a [String]> {
    function
        .attributes
        .iter()
        .filter(move |attribute| attribute.name == name)
        .map(|Attribute { arguments, .. }| &**arguments)
}

/// An attribute counts parameters from 1.
fn position(argument: Option<&String>) -> Option<usize> {
    argument?.parse::<usize>().ok()?.checked_sub(1)
}

fn parameter_names(function: &Function) -> Vec<String> {
    let mut taken: HashSet<String> = RESERVED.split(' ').map(String::from).collect();
    let names = function.signature.parameters.iter().enumerate().map(|(index, (name, _))| {
        let name = name.trim_start_matches('_');
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.is_ascii();
        let mut name = if is_plain { name.replace('$', "_") } else { format!("p{}", index + 1) };
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    });
    names.collect()
}

fn looks_like_a_length(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(&*name, "n" | "num" | "nbytes") || ["len", "length", "size", "count"].iter().any(|end| name.ends_with(end))
}

struct Drafter<'a> {
    all: &'a Declarations,
    /// The functions that an allocator names for releasing its result, and the parameter that takes it.
    closers: HashSet<(&'a str, usize)>,
    /// The types whose sizes the rows use.
    types: BTreeSet<String>,
}

impl Drafter<'_> {
    fn row(&mut self, function: &Function) -> String {
        let (symbol, signature) = (&function.symbol, &function.signature);
        let types = signature.parameters.iter().map(|(_, ty)| ty).chain([&signature.result]);
        let is_plain = symbol.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || signature.parameters.len() > MAX_PARAMETERS || types.into_iter().any(|ty| ty.passed().is_none())
        {
            return format!("# {symbol}: a contract cannot describe its name or its parameters\n");
        }
        let names = parameter_names(function);
        let (mut parameters, mut guessed) = (Vec::new(), Vec::new());
        for (index, (name, (_, ty))) in names.iter().zip(&signature.parameters).enumerate() {
            let mut words = word(ty.passed().unwrap_or_default()).to_owned();
            if let Some(target) = ty.target() {
                let stated = self.stated(function, &names, index, &target);
                let guess = stated.is_none().then(|| self.guess(function, &names, index, &target)).flatten();
                guessed.extend(guess.is_some().then_some(name.as_str()));
                let is_named =
                    |arguments: &[String]| arguments.iter().any(|other| position(Some(other)) == Some(index));
                let nonnull = attributes(function, "nonnull")
                    .any(|arguments| arguments.is_empty() || is_named(arguments))
                    || matches!(&ty.kind, Kind::Array(_, length) if length.contains("static"));
                words = match (stated.or(guess), nonnull) {
                    (Some(rule), true) if rule == "callback" || rule == "untouched" => format!("nonnull {rule}"),
                    (Some(rule), true) => rule,
                    (Some(rule), false) => format!("optional {rule}"),
                    (None, true) => "nonnull".into(),
                    (None, false) => words,
                };
            }
            parameters.push(format!("{name}: {words}"));
        }
        parameters.extend(signature.is_variadic.then(|| "...".into()));
        let note = if guessed.is_empty() { String::new() } else { format!("  # guessed: {}", guessed.join(", ")) };
        let result = self.result(function, &names).map(|result| format!(" -> {result}")).unwrap_or_default();
        // No prototype says what else a function writes, keeps or frees.
        let caution =
            if signature.parameters.iter().any(|(_, ty)| ty.target().is_some()) { "; incomplete" } else { "" };
        format!("{symbol}({}){result}{caution}{note}\n", parameters.join(", "))
    }

    /// The rule that an attribute or the parameter's type states.
    fn stated(&mut self, function: &Function, names: &[String], index: usize, target: &Type) -> Option<String> {
        let is_here = |arguments: &&[String]| position(arguments.get(1)) == Some(index);
        if let Some(arguments) = attributes(function, "format").find(is_here) {
            let family = ["printf", "scanf"].into_iter().find(|family| arguments[0].ends_with(family));
            return Some(match (family, position(arguments.get(2)), names.get(index + 1)) {
                (Some(family), Some(_), _) if function.signature.is_variadic => family.into(),
                (Some(family), None, Some(list)) if function.signature.parameters[index + 1].1.target().is_some() => {
                    format!("{family} from {list}")
                }
                _ => "string".into(),
            });
        }
        if let Some(arguments) = attributes(function, "access").find(is_here) {
            let count = position(arguments.get(2)).and_then(|count| names.get(count)).map(String::as_str);
            let verb = match &*arguments[0] {
                "none" => return Some("untouched".into()),
                "read_only" => reading(target),
                "write_only" => "writes",
                _ => "changes",
            };
            return self.range(verb, count, target);
        }
        if attributes(function, "null_terminated_string_arg")
            .any(|arguments| position(arguments.first()) == Some(index))
        {
            return Some("string".into());
        }
        if self.closers.contains(&(&function.symbol, index)) {
            return Some(format!("closes {}", kind_name(target)));
        }
        match (&target.kind, &function.signature.parameters[index].1.kind) {
            (Kind::Function(_), _) => Some("callback".into()),
            (_, Kind::Array(_, length)) if !length.is_empty() => {
                let mut words =
                    length.split(' ').filter(|word| !matches!(word.trim_matches('_'), "static" | "restrict"));
                let length = words.next().filter(|_| words.next().is_none())?;
                let named = function.signature.parameters.iter().position(|(name, _)| name == length);
                let count = named.map(|other| names[other].as_str()).or(length.parse::<u32>().ok().map(|_| length))?;
                self.range(if target.is_const { "peeks" } else { "changes" }, Some(count), target)
            }
            _ => None,
        }
    }

    /// The rule that C's habits suggest.
    fn guess(&mut self, function: &Function, names: &[String], index: usize, target: &Type) -> Option<String> {
        let next = function.signature.parameters.get(index + 1);
        let is_length =
            |(name, ty): &&(String, Type)| matches!(ty.kind, Kind::Integer { .. }) && looks_like_a_length(name);
        let count = next.filter(is_length).map(|_| names[index + 1].as_str());
        let verb = if target.is_const { "peeks" } else { "changes" };
        match &target.kind {
            Kind::Record(tag) if !self.all.complete.contains(tag) || tag == "struct _IO_FILE" => {
                Some(format!("open {}", kind_name(target)))
            }
            Kind::Integer { size: 1, signed: true } if target.is_const && count.is_none() => Some("string".into()),
            Kind::Void | Kind::Integer { size: 1, .. } if count.is_none() => None,
            Kind::Record(_) => self.range(verb, None, target),
            _ => self.range(verb, count, target),
        }
    }

    fn range(&mut self, verb: &str, count: Option<&str>, target: &Type) -> Option<String> {
        let element = match (target.size_word(), &target.kind) {
            (Some(word), _) => word,
            (None, Kind::Record(tag)) if self.all.complete.contains(tag) => {
                let name = target.name.as_deref()?;
                self.types.insert(name.into());
                name
            }
            _ => return None,
        };
        Some(match (count, element) {
            (Some(count), "char") => format!("{verb} {count}"),
            (Some(count), _) => format!("{verb} {count} * {element}"),
            (None, _) => format!("{verb} {element}"),
        })
    }

    fn result(&self, function: &Function, names: &[String]) -> Option<String> {
        let result = &function.signature.result;
        if matches!(result.kind, Kind::Void) {
            return attributes(function, "noreturn").next().map(|_| "never".into());
        }
        let closer = attributes(function, "malloc").find_map(<[String]>::first);
        let factors = attributes(function, "alloc_size").next().unwrap_or_default();
        let factors: Vec<_> =
            factors.iter().filter_map(|factor| Some(&**names.get(position(Some(factor))?)?)).collect();
        Some(match (closer.map(String::as_str), result.target()) {
            (Some("free" | "__builtin_free"), _) if !factors.is_empty() => {
                format!("allocates malloc, {}", factors.join(" * "))
            }
            (Some(closer), Some(target)) if !closer.ends_with("builtin_free") && closer != "free" => {
                format!("opens {}", kind_name(&target))
            }
            _ => word(result.passed()?).into(),
        })
    }
}

/// Padding need not have been written.
fn reading(target: &Type) -> &'static str {
    if matches!(target.kind, Kind::Record(_)) { "peeks" } else { "reads" }
}

fn kind_name(target: &Type) -> &str {
    let name = match &target.kind {
        Kind::Record(tag) if tag == "struct _IO_FILE" => "FILE",
        Kind::Record(tag) if !tag.is_empty() => tag,
        _ => target.name.as_deref().unwrap_or("block"),
    };
    name.rsplit(' ').next().unwrap_or(name)
}
