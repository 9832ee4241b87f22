//! Holds a file of contracts against the headers that it names.

use crate::compiler::{Compiler, includes};
use crate::declarations::Declarations;
use crate::types::{Kind, Signature, Type, word};
use anyhow::Result;
use memtether_contracts::{Contract, Declaration, Effect, Expr, File, Node, Rule, Type as Passed};
use std::collections::HashMap;

/// What must be true of a C expression, and what to say if it is not.
struct Claim {
    expression: String,
    complaint: Box<dyn Fn(Option<i64>) -> Option<String>>,
}

/// Gives a line for each disagreement.
pub fn verify(file: &File, compiler: &Compiler) -> Result<Vec<String>> {
    let mut claims = Vec::new();
    let mut headers = Vec::new();
    for declaration in &file.declarations {
        match declaration {
            Declaration::Header(header) => headers.push(header.as_str()),
            Declaration::Type { name, size } => claims.push(equals(format!("sizeof({name})"), *size)),
            Declaration::Constant { name, value } => claims.push(equals(name.clone(), *value)),
        }
    }
    anyhow::ensure!(!headers.is_empty(), "the file has no `header` line, so there is nothing to hold it against");
    let source = includes(headers);
    let declarations = Declarations::parse(&compiler.preprocess(&source)?);
    let signatures: HashMap<_, _> =
        declarations.functions.iter().rev().map(|function| (&*function.symbol, &function.signature)).collect();
    let mut problems = Vec::new();
    for contract in file.contracts() {
        let found = match signatures.get(contract.name()) {
            Some(signature) => compare(contract, signature, &declarations, &mut claims),
            None => vec!["the headers do not declare it".into()],
        };
        problems.extend(found.into_iter().map(|problem| format!("`{}`: {problem}", contract.name())));
    }
    let expressions: Vec<_> = claims.iter().map(|claim| claim.expression.clone()).collect();
    let values = compiler.evaluate(&source, &expressions)?;
    problems.extend(claims.iter().zip(values).filter_map(|(claim, value)| (claim.complaint)(value)));
    Ok(problems)
}

fn equals(expression: String, stated: i64) -> Claim {
    let name = expression.clone();
    let complaint = move |value| match value {
        None => Some(format!("the headers do not define `{name}`")),
        Some(value) => (value != stated).then(|| format!("`{name}` is {value}, not {stated}")),
    };
    Claim { expression, complaint: Box::new(complaint) }
}

fn compare(contract: Contract, signature: &Signature, all: &Declarations, claims: &mut Vec<Claim>) -> Vec<String> {
    let (stated, declared) = (contract.parameter_count(), signature.parameters.len());
    if stated != declared {
        return vec![format!("it has {declared} parameter{}, not {stated}", if declared == 1 { "" } else { "s" })];
    }
    let mut problems = Vec::new();
    if contract.is_variadic() != signature.is_variadic {
        problems.push(format!("it is {}variadic", if signature.is_variadic { "" } else { "not " }));
    }
    problems.extend(mismatch("the result", contract.result_type(), &signature.result, false));
    for (index, (parameter, (_, ty))) in contract.parameters().zip(&signature.parameters).enumerate() {
        let name = match contract.parameter_name(index) {
            "" => format!("parameter {}", index + 1),
            name => format!("`{name}`"),
        };
        let is_a_size = contract.rules().filter_map(size).any(|size| mentions(size, index));
        problems.extend(mismatch(&name, parameter.ty, ty, is_a_size));
        let Some(target) = ty.target() else { continue };
        for rule in contract.rules().filter(|rule| rule.parameter == index && rule.at.is_none()) {
            let writes = matches!(rule.effect, Effect::Writes { .. } | Effect::Wrote { .. });
            if writes && target.is_const {
                problems.push(format!("{name} points to const, but the contract writes through it"));
            }
            if let (Some(Node::Constant(size)), None) = (size(rule).map(Expr::node), rule.condition)
                && !matches!(rule.effect, Effect::Scans { .. })
            {
                claims.extend(fits(format!("`{}`: {name}", contract.name()), size, writes, &target, all));
            }
        }
    }
    problems
}

/// The sign matters only in a size, where a negative number needs nothing and a huge one needs too much.
fn mismatch(what: &str, stated: Passed, declared: &Type, sign_matters: bool) -> Option<String> {
    let Some(declared) = declared.passed() else { return Some(format!("{what} has a type that no contract can")) };
    let same_width = matches!(
        (stated, declared),
        (Passed::Int | Passed::Unsigned, Passed::Int | Passed::Unsigned)
            | (Passed::Long | Passed::Size, Passed::Long | Passed::Size)
    );
    let agrees = stated == declared || same_width && !sign_matters;
    (!agrees).then(|| format!("{what} is `{}`, not `{}`", word(declared), word(stated)))
}

/// A fixed size is a whole number of what the pointer points to, or else a part of one that is only read.
fn fits(what: String, size: i64, writes: bool, target: &Type, all: &Declarations) -> Option<Claim> {
    let spelling = match &target.kind {
        Kind::Record(tag) if all.complete.contains(tag) => target.name.as_deref()?,
        Kind::Pointer(_) => "void *",
        Kind::Float(Passed::LongDouble) => "long double",
        _ => target.size_word()?,
    };
    let is_record = matches!(target.kind, Kind::Record(_));
    let complaint = move |element: Option<i64>| {
        let element = element.filter(|&element| element > 0 && size % element != 0)?;
        (writes || !is_record || size > element).then(|| format!("{what} points to {element} bytes, not {size}"))
    };
    Some(Claim { expression: format!("sizeof({spelling})"), complaint: Box::new(complaint) })
}

fn size(rule: Rule<'_>) -> Option<Expr<'_>> {
    match rule.effect {
        Effect::Reads { size } | Effect::Peeks { size } | Effect::Copies { size, .. } => Some(size),
        Effect::Writes { size, .. } | Effect::Wrote { size } => Some(size),
        Effect::Scans { limit, .. } | Effect::Compares { limit, .. } => limit,
        Effect::ReadsVector { count } | Effect::WritesVector { count, .. } => Some(count),
        _ => None,
    }
}

fn mentions(expr: Expr, parameter: usize) -> bool {
    match expr.node() {
        Node::Parameter(index) => index == parameter,
        Node::Binary(_, left, right) => mentions(left, parameter) || mentions(right, parameter),
        Node::Length { limit, .. } => limit.is_some_and(|limit| mentions(limit, parameter)),
        _ => false,
    }
}
