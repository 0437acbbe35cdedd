//! A library's public items as lines, without what may change and break nobody.

use std::collections::HashSet;

use rustdoc_types::{Item, ItemEnum, StructKind};

use super::rustdoc::Documented;

/// The compiler's own traits, which stable code cannot name.
const UNSTABLE_TRAITS: [&str; 4] = ["Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"];

pub fn lines(library: &Documented) -> Vec<String> {
    let modules = library.items().filter(|(_, item, _)| matches!(item.inner, ItemEnum::Module(_)));
    let paths = Paths {
        library: library.package.name.replace('-', "_"),
        public_modules: modules
            .filter_map(|(public, ..)| Some(public.to_string().rsplit(' ').next()?.to_owned()))
            .collect(),
    };
    let features = library.package.features.iter().flat_map(|(name, implied)| {
        let implied = implied.iter().filter(|other| !other.contains([':', '/']));
        let implied = implied.map(move |other| format!("feature {name} enables {other}"));
        [format!("feature {name}")].into_iter().chain(implied)
    });
    let items = library.items().filter(|&(_, item, parent)| is_listed(item, parent)).map(
        |(public, item, parent)| {
            let line = paths.shorten(&public.to_string());
            line.replacen("pub ", "", 1) + suffix(item, parent)
        },
    );
    features.chain(items).collect()
}

fn is_listed(item: &Item, parent: Option<&Item>) -> bool {
    match (&item.inner, parent.map(|parent| &parent.inner)) {
        (ItemEnum::Impl(block), _) => block.trait_.as_ref().is_none_or(|name| {
            !UNSTABLE_TRAITS.iter().any(|unstable| name.path.ends_with(unstable))
        }),
        // The trait fixes their signatures.
        (ItemEnum::Function(_), Some(ItemEnum::Impl(block))) => block.trait_.is_none(),
        _ => true,
    }
}

/// Marks a method that has a default and a struct that has private fields.
fn suffix(item: &Item, parent: Option<&Item>) -> &'static str {
    let is_marked = match (&item.inner, parent.map(|parent| &parent.inner)) {
        (ItemEnum::Function(function), Some(ItemEnum::Trait(_))) => function.has_body,
        (ItemEnum::Struct(definition), _) => {
            matches!(definition.kind, StructKind::Plain { has_stripped_fields: true, .. })
        }
        _ => false,
    };
    if is_marked { " { .. }" } else { "" }
}

/// Rustdoc names an item by the module that defines it, which may be private and may move.
struct Paths {
    library: String,
    public_modules: HashSet<String>,
}

impl Paths {
    fn shorten(&self, line: &str) -> String {
        let is_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        let shorten = |piece: &str| {
            let path = piece.trim_end_matches(|c| !is_path(c));
            self.shorten_path(path) + &piece[path.len()..]
        };
        line.split_inclusive(|c| !is_path(c)).map(shorten).collect()
    }

    fn shorten_path(&self, path: &str) -> String {
        let segments: Vec<&str> = path.split("::").collect();
        let is_module =
            |segment: &&&str| !segment.starts_with(char::is_uppercase) && !segment.is_empty();
        let depth = segments[..segments.len() - 1].iter().take_while(is_module).count();
        let (modules, item) = segments.split_at(depth);
        let kept = match modules {
            [] => modules,
            // Several of their modules have an `Error`, a `Result` or a `Write`.
            ["core" | "std", "fmt" | "io", ..]
                if matches!(item[0], "Error" | "Result" | "Write") =>
            {
                &modules[1..2]
            }
            ["core", "error" | "result"] => modules,
            ["core" | "alloc" | "std", ..] => &[],
            [name, ..] if *name != self.library => &modules[..1],
            _ if self.public_modules.contains(&modules.join("::")) => &modules[1..],
            _ => &[],
        };
        [kept, item].concat().join("::")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_modules_stay_in_a_path() {
        let public_modules = ["ours", "ours::pool"].map(String::from).into();
        let paths = Paths { library: "ours".into(), public_modules };
        assert_eq!(
            paths.shorten(
                "fn ours::pool::Pool<S: ours::hidden::Sealed>::new(&core::option::Option<S::Item>, \
                 theirs::inner::Thing) -> std::io::error::Result<ours::Align>"
            ),
            "fn pool::Pool<S: Sealed>::new(&Option<S::Item>, theirs::Thing) -> io::Result<Align>"
        );
    }
}
