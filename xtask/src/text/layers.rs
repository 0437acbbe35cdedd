//! Each layer of the core names only those before it in the manual's table.

use std::collections::HashMap;
use std::fs;

use super::{files, line_at, report};
use crate::summary::Outcome;
use crate::workspace::Workspace;

const TABLE: &str = "docs/architecture.md";

pub fn check(workspace: &Workspace) -> Outcome {
    let manual = fs::read_to_string(workspace.root.join(TABLE))?;
    let order = order(&manual);
    let rank = |layer: &str| order.iter().position(|&other| other == layer);
    let folder = workspace.root.join("core/src");
    let root = without_comments(&fs::read_to_string(folder.join("lib.rs"))?);
    let homes = homes(&root);

    let mut faults = Vec::new();
    for path in files(&folder, "rs")? {
        let module = path.strip_prefix(&folder)?.with_extension("");
        let module: Vec<&str> = module.iter().flat_map(|name| name.to_str()).collect();
        let (layer, depth) = (module[0], module.iter().filter(|&&name| name != "mod").count());
        if layer == "lib" || root.contains(&format!("#[cfg(test)]\nmod {layer};")) {
            continue;
        }
        let Some(own) = rank(layer) else {
            faults.push(format!("{TABLE}: its table of layers lacks `{layer}`"));
            continue;
        };
        let source = without_comments(&fs::read_to_string(&path)?);
        let file = path.strip_prefix(&workspace.root)?.display();
        for (offset, name) in names_from_root(&source, depth) {
            let (home, line) =
                (homes.get(name).map_or(name, |home| home), line_at(&source, offset));
            if name == "*" {
                faults.push(format!("{file}:{line}: `{layer}` imports every layer"));
            } else if rank(home).is_some_and(|other| other > own) {
                faults.push(format!("{file}:{line}: `{layer}` names `{name}`, of `{home}`"));
            }
        }
    }
    faults.dedup();
    report(&faults, &format!("a layer may name only those before it in {TABLE}"))
}

/// The modules in the first column of the table of layers.
fn order(manual: &str) -> Vec<&str> {
    let rows = manual.lines().skip_while(|line| !line.starts_with("| Layer |"));
    let cells = rows.map_while(|row| row.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

fn without_comments(source: &str) -> String {
    let lines = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    lines.collect::<Vec<_>>().join("\n")
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The layer of each name that the crate's root re-exports.
fn homes(root: &str) -> HashMap<&str, &str> {
    let mut homes = HashMap::new();
    for import in root.split(" use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let words = import.split(|c| !is_word(c));
        let mut words = words.filter(|word| !["", "crate", "self"].contains(word));
        let Some(layer) = words.next() else { continue };
        homes.extend(words.filter(|word| word.starts_with(char::is_uppercase)).map(|n| (n, layer)));
    }
    homes
}

/// What a file `depth` modules down takes from the crate's root, and where it does.
fn names_from_root(source: &str, depth: usize) -> Vec<(usize, &str)> {
    let climb = "super::".repeat(depth);
    let starts = source.match_indices("crate::").chain(source.match_indices(&climb));
    let mut names = Vec::new();
    for (offset, start) in starts.filter(|&(offset, _)| !source[..offset].ends_with(is_word)) {
        let heads = heads(&source[offset + start.len()..]).into_iter();
        // An indented `use super::*` is an inner module's, and takes from its own file.
        let is_inner = start == climb && source[..offset].ends_with("  use ");
        names.extend(heads.filter(|_| !is_inner).map(|name| (offset, name)));
    }
    names
}

/// The first word of each path in the tree that `text` starts with: `a` and `d` of `{a::{b, c}, d}`.
fn heads(text: &str) -> Vec<&str> {
    fn head(path: &str) -> &str {
        let path = path.trim_start();
        if path.starts_with('*') { "*" } else { path.split(|c| !is_word(c)).next().unwrap_or(path) }
    }
    if !text.starts_with('{') {
        return vec![head(text)];
    }
    let (mut heads, mut depth) = (Vec::new(), 0);
    for (at, mark) in text.match_indices(['{', ',', '}']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => heads.push(head(&text[at + 1..])),
            _ => {}
        }
    }
    heads.retain(|head| !head.is_empty());
    heads
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_reach_the_root_is_seen() {
        let source = without_comments(
            "use crate::{\n a::{B, C},\n D,\n};\nuse super::super::e::F;\nuse super::G;\n\
             /// [`crate::H`]\nfn i() -> $crate::J { other_crate::k() }\nuse crate::*;",
        );
        let names: Vec<&str> = names_from_root(&source, 2).iter().map(|found| found.1).collect();
        assert_eq!(names, ["a", "D", "J", "*", "e"]);
    }

    #[test]
    fn the_order_and_the_homes_are_read() {
        let manual =
            "| `x` |\n\n| Layer | Job |\n|---|---|\n| `a`, `b` | `y` |\n| `c` | |\n\n| `z` |";
        assert_eq!(order(manual), ["a", "b", "c"]);
        let homes = homes("mod a;\npub use a::{B, C};\npub mod d { pub use crate::e::F; }");
        assert_eq!(homes, [("B", "a"), ("C", "a"), ("F", "e")].into());
    }
}
