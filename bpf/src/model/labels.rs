//! How text reports name functions: with as few folders as keep their files apart.

use std::collections::{BTreeSet, HashMap};

use super::{Identity, Text};

pub struct Labels<'a> {
    /// The name to show for each path. That is the path itself if another file has its name.
    names: HashMap<&'a Text, &'a Text>,
    /// For each name that ends as another does, the length of the end of it to show.
    lengths: HashMap<&'a [u8], usize>,
}

impl<'a> Labels<'a> {
    pub fn new(identities: impl IntoIterator<Item = &'a Identity>) -> Self {
        let (with_path, others): (Vec<_>, Vec<_>) =
            identities.into_iter().partition(|identity| !identity.path.is_empty());
        let mut names: HashMap<_, _> =
            with_path.iter().map(|identity| (&identity.path, &identity.file)).collect();
        let mut uses = HashMap::<&Text, usize>::new();
        names.values().for_each(|name| *uses.entry(name).or_default() += 1);
        names.iter_mut().filter(|(_, name)| uses[**name] > 1).for_each(|(path, name)| *name = path);

        let files = names.values().copied().chain(others.iter().map(|identity| &identity.file));
        let files = files.map(Text::as_bytes);
        let files = files.filter(|file| !matches!(file.last(), None | Some(b'/')));
        let backwards = |file: &'a [u8]| (file.rsplit(|byte| *byte == b'/').collect(), file);
        // In this order, the file that shares the most with one is next to it.
        let files: BTreeSet<(Vec<_>, _)> = files.map(backwards).collect();
        let mut lengths = HashMap::new();
        for (left, right) in files.iter().zip(files.iter().skip(1)) {
            let shared = left.0.iter().zip(&right.0).take_while(|(a, b)| a == b).count();
            for (parts, file) in [left, right].into_iter().filter(|_| shared > 0) {
                let length =
                    parts.iter().take(shared + 1).map(|part| part.len() + 1).sum::<usize>();
                let longest = lengths.entry(*file).or_default();
                *longest = (length - 1).max(*longest);
            }
        }
        Self { names, lengths }
    }

    pub fn of(&self, identity: &Identity) -> String {
        let Identity { name, file, path, line } = identity;
        let file = self.names.get(path).unwrap_or(&file).as_bytes();
        let Some(length) = self.lengths.get(file) else { return identity.to_string() };
        let end = Text::from(&file[file.len() - length..]);
        if *line == 0 { format!("{name} {end}") } else { format!("{name} {end}:{line}") }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn labels<'a>(files: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let identity = |file: &str| Identity {
            name: "f".into(),
            file: file.into(),
            line: 1,
            ..Identity::default()
        };
        let identities: Vec<_> = files.into_iter().map(identity).collect();
        let labels = Labels::new(&identities);
        identities.iter().map(|identity| labels.of(identity)).collect()
    }

    #[test]
    fn only_namesakes_show_folders() {
        assert_eq!(
            labels(["./db/init.lua", "/srv/web/init.lua", "init.lua", "lib/a.lua", "lib/a.lua"]),
            ["f db/init.lua:1", "f web/init.lua:1", "f init.lua:1", "f a.lua:1", "f a.lua:1"]
        );
    }

    #[test]
    fn one_name_for_two_paths_shows_their_folders() {
        let at = |path: &str| Identity {
            name: "f".into(),
            file: "a.lua".into(),
            path: path.into(),
            line: 1,
        };
        let identities = [at("/srv/db/a.lua"), at("/srv/web/a.lua")];
        let labels = Labels::new(&identities);
        assert_eq!(
            identities.each_ref().map(|it| labels.of(it)),
            ["f db/a.lua:1", "f web/a.lua:1"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn different_files_get_different_labels(files in prop::collection::btree_set("[ab/]{0,5}x", 0..9)) {
            let labels = BTreeSet::from_iter(labels(files.iter().map(String::as_str)));
            prop_assert_eq!(labels.len(), files.len());
        }
    }
}
