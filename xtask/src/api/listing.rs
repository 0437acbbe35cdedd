//! The text of a listing, and how the code differs from it.

use std::collections::HashSet;
use std::fmt;

const PREAMBLE: &str = "\
# The public API, as `cargo xtask api` wrote it. Removing or changing a line breaks users.
# Each section holds what those above it lack. `{ .. }` marks a default or private fields.
";

#[derive(Default)]
pub struct Listing {
    sections: Vec<(String, Vec<String>)>,
}

impl Listing {
    pub fn parse(text: &str) -> Self {
        let mut sections: Vec<(String, Vec<String>)> = Vec::new();
        for line in text.lines().filter(|line| !line.is_empty()) {
            if let Some(name) = line.strip_prefix("## ") {
                sections.push((name.to_owned(), Vec::new()));
            } else if let Some((_, lines)) = sections.last_mut() {
                lines.extend(unfold(line));
            }
        }
        Self { sections }
    }

    pub fn add_section(&mut self, name: String, lines: Vec<String>) {
        let lines = self.new_in(&name, lines);
        self.sections.push((name, lines));
    }

    /// How the `lines` of the code differ from the section with this name.
    pub fn changes(&self, name: &str, lines: Vec<String>) -> Changes {
        let section = self.sections.iter().find(|section| section.0 == name);
        let listed = section.map_or(&[][..], |section| &section.1);
        let lacking = |all: &[String], some: &[String]| {
            let some: HashSet<&String> = some.iter().collect();
            all.iter().filter(|line| !some.contains(line)).cloned().collect()
        };
        let removed = lacking(listed, &lines);
        Changes { removed, added: lacking(&self.new_in(name, lines), listed) }
    }

    /// Those of `lines` that no section before this one has, once each.
    fn new_in(&self, name: &str, mut lines: Vec<String>) -> Vec<String> {
        let earlier = self.sections.iter().take_while(|section| section.0 != name);
        let mut seen: HashSet<String> = earlier.flat_map(|section| section.1.clone()).collect();
        lines.retain(|line| seen.insert(line.clone()));
        lines
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREAMBLE)?;
        for (name, lines) in &self.sections {
            writeln!(f, "\n## {name}")?;
            fold(lines).iter().try_for_each(|line| writeln!(f, "{line}"))?;
        }
        Ok(())
    }
}

/// Makes one line of the impls that differ only in their trait: `impl {Clone, Send} for T`.
fn fold(lines: &[String]) -> Vec<String> {
    let mut groups: Vec<(&str, Vec<&str>, &str)> = Vec::new();
    for line in lines {
        let Some((head, name, tail)) = split_impl(line) else {
            groups.push((line, Vec::new(), ""));
            continue;
        };
        match groups.iter_mut().rfind(|group| (group.0, group.2) == (head, tail)) {
            Some(group) => group.1.push(name),
            None => groups.push((head, vec![name], tail)),
        }
    }
    let spell = |(head, names, tail): (&str, Vec<&str>, &str)| match names[..] {
        [] => head.to_owned(),
        [name] => format!("{head} {name} for {tail}"),
        _ => format!("{head} {{{}}} for {tail}", names.join(", ")),
    };
    groups.into_iter().map(spell).collect()
}

/// An impl of a trait that has no parameters: what comes before it, its name, and its type.
fn split_impl(line: &str) -> Option<(&str, &str, &str)> {
    let (front, tail) = line.split_once(" for ")?;
    let (head, name) = front.rsplit_once(' ')?;
    (line.starts_with("impl") && !name.ends_with('>')).then_some((head, name, tail))
}

fn unfold(line: &str) -> Vec<String> {
    let parts = line.split_once("} for ");
    match parts.and_then(|(front, tail)| Some((front.rsplit_once('{')?, tail))) {
        Some(((head, names), tail)) => {
            names.split(", ").map(|name| format!("{head}{name} for {tail}")).collect()
        }
        None => vec![line.to_owned()],
    }
}

pub struct Changes {
    removed: Vec<String>,
    added: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.removed.is_empty() {
            writeln!(f, "Removed or changed, which breaks users:")?;
            self.removed.iter().try_for_each(|line| writeln!(f, "- {line}"))?;
        }
        if !self.added.is_empty() {
            writeln!(
                f,
                "Added, which breaks users only as a method with no default, or as a field or \
                 variant of an exhaustive type:"
            )?;
            self.added.iter().try_for_each(|line| writeln!(f, "+ {line}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str) -> Vec<String> {
        text.split("; ").map(String::from).collect()
    }

    const BARE: &str = "struct A<T>; impl<T> Send for A<T>; impl<T> From<T> for A<T>; \
                        impl<T> !Sync for A<T>; impl<T: Eq> Eq for A<T>";

    fn written() -> String {
        let mut listing = Listing::default();
        listing.add_section("bare".into(), lines(BARE));
        listing.add_section("full".into(), lines(&format!("{BARE}; fn open()")));
        listing.to_string()
    }

    #[test]
    fn a_listing_is_compact_and_matches_the_code_that_it_was_made_from() {
        let text = written();
        assert!(text.contains("\nimpl<T> {Send, !Sync} for A<T>\n"), "{text}");
        assert!(text.ends_with("## full\nfn open()\n"), "{text}");
        let listing = Listing::parse(&text);
        assert!(listing.changes("bare", lines(BARE)).is_empty());
        assert!(listing.changes("full", lines(&format!("{BARE}; fn open()"))).is_empty());
    }

    #[test]
    fn losing_one_trait_of_a_line_is_a_break_and_gaining_one_is_not() {
        let changed = lines(&BARE.replace("Send", "Unpin"));
        let changes = Listing::parse(&written()).changes("bare", changed);
        assert_eq!(changes.removed, ["impl<T> Send for A<T>"]);
        assert_eq!(changes.added, ["impl<T> Unpin for A<T>"]);
    }

    #[test]
    fn moving_an_item_behind_a_feature_is_a_break() {
        let changed = lines(&BARE.replace("struct A<T>; ", ""));
        assert_eq!(Listing::parse(&written()).changes("bare", changed).removed, ["struct A<T>"]);
    }
}
