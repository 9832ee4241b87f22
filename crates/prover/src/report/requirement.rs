//! Says preconditions in C's own terms.

use crate::event::{Need, Role};
use crate::schedule::Context;
use memtether_prover_domains::Linear;
use memtether_prover_ir::FunctionId;
use memtether_prover_memory::{BlockId, Input, InputId};

const MAX_CALLERS_NAMED: usize = 3;

/// Such as `2 * n + 1`.
fn expression(value: &Linear, inputs: &[Input]) -> String {
    let name = |symbol| inputs.iter().find(|input| input.symbol == symbol).map_or("?", |input| &input.name);
    let terms = value.terms().iter().map(|&(symbol, factor)| match factor.abs() {
        1 if factor > 0 || !name(symbol).contains(" - ") => (factor < 0, name(symbol).into()),
        size if name(symbol).contains(" - ") => (factor < 0, format!("{size} * ({})", name(symbol))),
        size => (factor < 0, format!("{size} * {}", name(symbol))),
    });
    let constant = value.constant();
    let mut terms: Vec<_> = terms
        .chain((constant != 0 || value.terms().is_empty()).then(|| (constant < 0, constant.abs().to_string())))
        .collect();
    terms.sort_by_key(|term| term.0);
    let text: String =
        terms.iter().map(|(is_negative, term)| format!(" {} {term}", if *is_negative { '-' } else { '+' })).collect();
    text.strip_prefix(" + ").map_or_else(|| format!("-{}", &text[3..]), String::from)
}

/// Says that `condition` is at least zero, with the symbols that it subtracts on the left.
pub fn describe_condition(condition: &Linear, inputs: &[Input]) -> String {
    let subtracted =
        -condition.direction().substitute(|symbol| (condition.coefficient(symbol) > 0).then(Linear::default));
    match subtracted.terms().is_empty() {
        true => format!("`{} >= {}`", expression(&condition.direction(), inputs), -condition.constant()),
        false => format!("`{} <= {}`", expression(&subtracted, inputs), expression(&(condition + &subtracted), inputs)),
    }
}

pub(super) fn describe_callers(context: &Context, hosts: &[FunctionId]) -> String {
    let mut names: Vec<_> = hosts.iter().map(|&host| format!("`{}`", context.program.function(host).name)).collect();
    names.sort();
    let others = names.drain(MAX_CALLERS_NAMED.min(names.len())..).count();
    let rest = if others > 0 { format!(" and {others} more") } else { String::new() };
    format!("it is called only as it is now, from {}{rest}", names.join(", "))
}

pub(super) fn describe(context: &Context, id: FunctionId) -> Vec<String> {
    let summary = &context.analysis(id).summary;
    let (needs, inputs) = (&summary.needs, &summary.inputs);
    let name = |input: &InputId| &inputs[*input as usize].name;
    let mut lines = Vec::new();
    for need in needs {
        lines.push(match need {
            Need::Room { input, .. } => match room(context, inputs, needs, *input, need) {
                Some(line) => line,
                None => continue,
            },
            Need::Text(input) => {
                let is_required = needs
                    .iter()
                    .any(|other| matches!(other, Need::Room { input: same, nonnull: true, .. } if same == input));
                format!(
                    "`{}` {}points to a NUL-terminated string",
                    name(input),
                    if is_required { "" } else { "is null or " }
                )
            }
            Need::Shape(input) => {
                let Input { module, pointee, .. } = inputs[*input as usize];
                let types = &context.program.module(module).types;
                let what = if types.links(pointee).len() == 1 { "NULL-terminated list" } else { "tree" };
                format!(
                    "`{}` is null or leads to a {what} of `{}`s from `malloc`, which no other argument reaches",
                    name(input),
                    types.name(pointee)
                )
            }
            Need::Owned(input, None) => format!("`{}` is null or can be passed to `free`", name(input)),
            Need::Owned(input, _) => format!("`{}` is null or can be closed or deleted as it is here", name(input)),
            Need::Range { start, end, .. } => {
                let [start, end] =
                    [start, end].map(|&index| &context.program.function(id).parameters[index].variable.name);
                format!("`{start}` and `{end}` point into one array, and `{start} <= {end}`")
            }
            Need::Holds(condition) => describe_condition(condition, inputs),
            Need::Written { block: BlockId::Input(_), .. } => "what it reads through pointers has been written".into(),
            Need::Written { .. } => continue,
            Need::Callback { input, role } => {
                let rest = match role {
                    Role::Plain => "frees nothing",
                    Role::Allocates => "returns null or a new block as large as the product of its integer arguments",
                    Role::Releases => "frees only what the last of them points to",
                    Role::Destroys => "frees nothing else",
                };
                format!("`{}` is safe to call, changes only what its pointers point to, and {rest}", name(input))
            }
            Need::Alone => "no other thread changes what it is given".into(),
            Need::Apart { .. } => {
                "what it writes overlaps no other argument or global that it uses, unless both are the same struct"
                    .into()
            }
            Need::Stated => {
                let stated = context.contracts.stated(&context.program.function(id).name);
                if stated.is_empty() {
                    continue;
                }
                stated.iter().map(|entry| format!("`{}`", entry.1)).collect::<Vec<_>>().join(" or ")
            }
        });
    }
    let mut seen = rustc_hash::FxHashSet::default();
    lines.retain(|line| seen.insert(line.clone()));
    lines
}

/// Gives nothing if another line says as much.
fn room(context: &Context, inputs: &[Input], needs: &[Need], id: InputId, need: &Need) -> Option<String> {
    let rooms = || {
        needs.iter().filter_map(|other| {
            if let Need::Room { input, bytes, nonnull } = other {
                (*input == id).then_some((bytes, *nonnull))
            } else {
                None
            }
        })
    };
    let Need::Room { bytes, nonnull, .. } = need else { return None };
    let (input, is_constant) = (&inputs[id as usize], bytes.terms().is_empty());
    if needs.iter().any(|need| matches!(*need, Need::Callback { input, .. } if input == id)) {
        return nonnull.then(|| format!("`{}` is not null", input.name));
    }
    let is_implied = |(other, required): (&Linear, bool)| {
        other.terms() == bytes.terms() && required && !nonnull && other.constant() >= bytes.constant()
    };
    if rooms().any(is_implied) {
        return None;
    }
    if is_constant
        && (rooms().any(|other| other.0.as_constant() > bytes.as_constant())
            || *bytes == 1.into() && needs.contains(&Need::Text(id)))
    {
        return None;
    }
    let is_required = *nonnull || rooms().any(|other| other.1 && other.0.terms().is_empty());
    let types = &context.program.module(input.module).types;
    let (ty, size) = (types.name(input.pointee), types.size(input.pointee).map(i128::from));
    let is_flexible = types.members(input.pointee).last().is_some_and(|last| types.size(last.ty).is_none());
    let what = match size.filter(|&size| is_constant || bytes.stride() % size == 0 && !is_flexible) {
        Some(size) if is_constant && bytes.constant() <= size => {
            format!("{} `{ty}`", if ty.starts_with(['a', 'e', 'i', 'o']) || ty.starts_with("un") { "an" } else { "a" })
        }
        size => {
            let count = expression(&size.map_or(bytes.clone(), |size| (bytes + (size - 1)).divided(size)), inputs);
            let count = if is_constant { count } else { format!("`{count}`") };
            match size {
                None => format!("at least {count} bytes"),
                Some(_) if ty.contains([' ', '_', '[']) || ty.ends_with('s') => {
                    format!("at least {count} elements of type `{ty}`")
                }
                Some(_) => format!("at least {count} {ty}s"),
            }
        }
    };
    Some(format!("`{}` {}points to {what}", input.name, if is_required { "" } else { "is null or " }))
}
