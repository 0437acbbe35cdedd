//! The structure of a module: directives, entries, declarations and labels.

use super::decode::Scope;
use super::{Kernel, Type};

/// Reads a module for a device of compute capability `capability` (53 for 5.3).
pub fn parse(source: &str, capability: i32) -> Result<Vec<Kernel>, String> {
    if !source.is_ascii() {
        return Err("the source is not ASCII".into());
    }
    let source = without_comments(source)?;
    let mut pieces = source.split(".entry");
    check_header(pieces.next().unwrap_or_default(), capability)?;
    pieces.map(entry).collect()
}

fn without_comments(mut source: &str) -> Result<String, String> {
    let mut kept = String::new();
    while let Some((before, after)) = source.split_once('/') {
        kept.extend([before, " "]);
        source = match after.split_at_checked(1) {
            Some(("/", rest)) => rest.split_once('\n').unwrap_or_default().1,
            Some(("*", rest)) => rest.split_once("*/").ok_or("a comment does not end")?.1,
            _ => return Err("`/` is not supported".into()),
        };
    }
    Ok(kept + source)
}

fn check_header(header: &str, capability: i32) -> Result<(), String> {
    let words: Vec<&str> = header.split_whitespace().collect();
    let [".version", version, ".target", target, ".address_size", "64", rest @ ..] = &words[..]
    else {
        return Err("a module starts with .version, .target and .address_size 64".into());
    };
    if !version.parse().is_ok_and(|version: f32| (4.0..=7.4).contains(&version)) {
        return Err(format!("`.version {version}` is not supported"));
    }
    let needed = target.strip_prefix("sm_").and_then(|number| number.parse().ok());
    if needed.is_none_or(|needed: i32| needed > capability) {
        return Err(format!("`.target {target}` does not run on sm_{capability}"));
    }
    check_gap(&rest.join(" "))
}

/// Only the next entry's linkage may stand between entries.
fn check_gap(gap: &str) -> Result<(), String> {
    match gap.trim() {
        "" | ".visible" => Ok(()),
        other => Err(format!("`{other}` is not supported")),
    }
}

fn entry(text: &str) -> Result<Kernel, String> {
    let malformed = || format!("malformed entry `{}`", text.trim().lines().next().unwrap_or(""));
    let (signature, rest) = text.split_once('{').ok_or_else(malformed)?;
    let (body, gap) = rest.rsplit_once('}').ok_or_else(malformed)?;
    check_gap(gap)?;
    let (name, list) = signature.split_once('(').unwrap_or((signature, ")"));
    let list = list.trim().strip_suffix(')').ok_or_else(malformed)?;

    let mut scope = Scope::default();
    let mut parameters = Vec::new();
    for parameter in list.split(',').filter(|_| !list.trim().is_empty()) {
        let unsupported = || format!("`{}` is not supported", parameter.trim());
        let [".param", kind, name] = parameter.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(unsupported());
        };
        let kind = declared_type(kind).filter(|kind| kind.bits >= 8).ok_or_else(unsupported)?;
        scope.declare(name, kind, true)?;
        parameters.push(kind);
    }

    let (statements, tail) = body.rsplit_once(';').unwrap_or(("", body));
    let mut instructions = Vec::new();
    for statement in statements.split(';') {
        let statement = take_labels(statement, instructions.len(), &mut scope)?;
        match statement.strip_prefix(".reg") {
            Some(declaration) => declare_registers(declaration, &mut scope)
                .map_err(|problem| format!("`{statement}`: {problem}"))?,
            None if statement.is_empty() => {}
            None => instructions.push(statement),
        }
    }
    if !take_labels(tail, instructions.len(), &mut scope)?.is_empty() {
        return Err(format!("`{}` lacks its semicolon", tail.trim()));
    }
    let decode = |text| scope.decode(text).map_err(|problem| format!("`{text}`: {problem}"));
    let code = instructions.into_iter().map(decode).collect::<Result<_, _>>()?;
    Ok(Kernel { name: name.trim().into(), parameters, initial: scope.into_values(), code })
}

fn take_labels<'a>(mut text: &'a str, at: usize, scope: &mut Scope) -> Result<&'a str, String> {
    while let Some((label, rest)) = text.split_once(':') {
        scope.label(label.trim(), at)?;
        text = rest;
    }
    Ok(text.trim())
}

fn declared_type(word: &str) -> Option<Type> {
    Type::named(word.strip_prefix('.')?)
}

fn declare_registers(declaration: &str, scope: &mut Scope) -> Result<(), String> {
    let (kind, names) = declaration.trim().split_once(char::is_whitespace).ok_or("no name")?;
    let kind = declared_type(kind).ok_or("the type is not supported")?;
    for name in names.split(',').map(str::trim) {
        match name.strip_suffix('>').and_then(|name| name.split_once('<')) {
            Some((stem, count)) => (0..count.parse::<u16>().map_err(|_| "bad count")?)
                .try_for_each(|index| scope.declare(&format!("{stem}{index}"), kind, false))?,
            None => scope.declare(name, kind, false)?,
        }
    }
    Ok(())
}
