//! Pairs the functions of two reports, although their files have been edited or moved.
//!
//! 1. Two files are one if their paths end alike, in a way that those of no other files do.
//! 2. A name that a file has once in each report is one function. Such pairs are anchors, which show
//!    how far the lines around them have shifted.
//! 3. Namesakes, such as anonymous functions, are paired in order, as the shifts fit best.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::Identity;

/// Namesakes that could make more pairs than this are paired only by the shift that is expected.
const MOST_CANDIDATES: usize = 1 << 20;
/// A pair fits perfectly, as 1, at the shift of a neighbouring anchor, and half as well this far off.
const HALF_FIT_LINES: f64 = 8.0;
/// How well a pair fits whose shift only other namesakes share.
const SHARED_SHIFT_FIT: f64 = 0.75;

/// A function's line, and its index in its report.
type Place = (i64, usize);

/// Returns the index in `new` of each function of `old` that is still there.
pub fn pair(old: &[Identity], new: &[Identity]) -> Vec<Option<usize>> {
    let moved = moved_files([old, new].map(|side| side.iter().map(file).collect()));
    let mut files = BTreeMap::<&[u8], BTreeMap<&[u8], [Vec<Place>; 2]>>::new();
    for (side, functions) in [old, new].into_iter().enumerate() {
        for (index, function) in functions.iter().enumerate() {
            let file = moved.get(file(function)).copied().unwrap_or(file(function));
            let namesakes = files.entry(file).or_default().entry(function.name.as_bytes());
            namesakes.or_default()[side].push((function.line.into(), index));
        }
    }
    let mut pairs = vec![None; old.len()];
    for names in files.into_values() {
        let is_anchor = |name: &[u8], sides: &[Vec<Place>; 2]| {
            !name.starts_with(b"<anonymous>") && sides.iter().all(|side| side.len() == 1)
        };
        let (anchors, others): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|(name, sides)| is_anchor(name, sides));
        // The start of the file is an anchor too.
        let mut shifts = BTreeMap::from([(0, 0)]);
        for (_, [old, new]) in anchors {
            pairs[old[0].1] = Some(new[0].1);
            // A chunk's main function is at line 0, wherever its code is.
            shifts.extend((old[0].0 > 0).then_some((old[0].0, new[0].0 - old[0].0)));
        }
        for (_, mut sides) in others {
            sides.iter_mut().for_each(|side| side.sort_unstable());
            align(&sides, &shifts).into_iter().for_each(|(old, new)| pairs[old] = Some(new));
        }
    }
    pairs
}

fn file(function: &Identity) -> &[u8] {
    function.file.as_bytes()
}

/// Maps each file that only the old report has to its new path, if it has one.
fn moved_files([old, new]: [BTreeSet<&[u8]>; 2]) -> HashMap<&[u8], &[u8]> {
    let mut moved = HashMap::new();
    let mut groups = vec![[&old - &new, &new - &old]];
    // Each round splits the groups that are still ambiguous by one more part of the path.
    for depth in 0.. {
        let mut split = Vec::new();
        for group in groups {
            let mut by_part = BTreeMap::<_, [BTreeSet<&[u8]>; 2]>::new();
            for (side, files) in group.into_iter().enumerate() {
                for file in files {
                    let part = file.rsplit(|byte| *byte == b'/').nth(depth);
                    by_part.entry(part).or_default()[side].insert(file);
                }
            }
            for [old, new] in by_part.into_values() {
                match (old.len(), new.len()) {
                    (0, _) | (_, 0) => {}
                    (1, 1) => moved.extend(old.into_iter().zip(new)),
                    _ => split.push([old, new]),
                }
            }
        }
        if split.is_empty() {
            break;
        }
        groups = split;
    }
    moved
}

/// Pairs namesakes, which are in the order of their lines. `shifts` has those of the anchors, by old line.
fn align([old, new]: &[Vec<Place>; 2], shifts: &BTreeMap<i64, i64>) -> Vec<(usize, usize)> {
    let around = |line: i64| {
        [shifts.range(..=line).next_back(), shifts.range(line..).next()]
            .map(|anchor| anchor.map(|(_, shift)| *shift))
    };
    if old.len().saturating_mul(new.len()) > MOST_CANDIDATES {
        let new = HashMap::<i64, usize>::from_iter(new.iter().copied());
        let expected = |line: i64| new.get(&(line + around(line)[0].unwrap_or(0))).copied();
        let by_new = old.iter().filter_map(|(line, index)| Some((expected(*line)?, *index)));
        return HashMap::<_, _>::from_iter(by_new)
            .into_iter()
            .map(|(new, old)| (old, new))
            .collect();
    }
    let unexplained = commonest_other_shift(old, new, shifts);
    let fit = |from: i64, to: i64| match (around(from), to - from) {
        // Nothing was edited between these anchors, so another shift means another function.
        ([Some(above), Some(below)], shift) if above == below && shift != above => -1.0,
        (expected, shift) => {
            let misses = expected.into_iter().flatten().map(|expected| shift.abs_diff(expected));
            let miss = misses.min().unwrap_or(shift.unsigned_abs()) as f64;
            let least = if Some(shift) == unexplained { SHARED_SHIFT_FIT } else { 0.0 };
            (HALF_FIT_LINES / (HALF_FIT_LINES + miss)).max(least)
        }
    };
    // `best[i][j]` is the score of the best pairing of the functions from `old[i]` and `new[j]` on.
    let mut best = vec![vec![0.0f64; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            let paired = best[i + 1][j + 1] + fit(old[i].0, new[j].0);
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut pairs, mut i, mut j) = (Vec::new(), 0, 0);
    while i < old.len() && j < new.len() {
        if best[i][j] == best[i + 1][j] {
            i += 1;
        } else if best[i][j] == best[i][j + 1] {
            j += 1;
        } else {
            pairs.push((old[i].1, new[j].1));
            (i, j) = (i + 1, j + 1);
        }
    }
    pairs
}

/// The shift that would pair the most functions, if that is several and no anchor has it.
fn commonest_other_shift(old: &[Place], new: &[Place], shifts: &BTreeMap<i64, i64>) -> Option<i64> {
    let mut votes = HashMap::<i64, u32>::new();
    for (from, _) in old {
        new.iter().for_each(|(to, _)| *votes.entry(to - from).or_default() += 1);
    }
    shifts.values().for_each(|known| _ = votes.remove(known));
    let shared = votes.into_iter().filter(|(_, votes)| *votes > 1);
    shared.max_by_key(|(shift, votes)| (*votes, -shift.abs(), *shift)).map(|(shift, _)| shift)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn function(name: &str, file: &str, line: u32) -> Identity {
        Identity { file: file.into(), line, ..Identity::named(name) }
    }

    fn in_one_file(functions: &[(&str, u32)]) -> Vec<Identity> {
        let name = |name| if name == "?" { "<anonymous>" } else { name };
        functions.iter().map(|(short, line)| function(name(*short), "a.lua", *line)).collect()
    }

    #[test]
    fn an_anonymous_function_that_went_is_not_paired_with_one_that_came() {
        let old = in_one_file(&[("f", 1), ("?", 10), ("?", 50), ("g", 100)]);
        let new = in_one_file(&[("f", 6), ("?", 55), ("?", 95), ("g", 105)]);
        assert_eq!(pair(&old, &new), [Some(0), None, Some(1), Some(3)]);
    }

    #[test]
    fn namesakes_that_shift_differently_keep_their_order() {
        let old = in_one_file(&[("?", 10), ("?", 20), ("?", 30)]);
        let new = in_one_file(&[("?", 47), ("?", 12), ("?", 25)]);
        assert_eq!(pair(&old, &new), [Some(1), Some(2), Some(0)]);
    }

    #[test]
    fn files_follow_their_release_folder_and_stay_apart() {
        let release = |files: [&str; 3]| files.map(|file| function("f", file, 1));
        let old = release(["/v1/db/init.lua", "/v1/web/init.lua", "/v1/gone.lua"]);
        let new = release(["/v2/web/init.lua", "/v2/db/init.lua", "/v2/new.lua"]);
        assert_eq!(pair(&old, &new), [Some(1), Some(0), None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn inserted_lines_lose_no_function(
            names in prop::collection::btree_map(1..300u32, "[?abcdef]", 0..20),
            (at, added) in (0..300u32, 0..500u32),
        ) {
            let old = Vec::from_iter(names.iter().map(|(line, name)| (&name[..], *line)));
            let shift = |&(name, line)| (name, if line > at { line + added } else { line });
            let new = Vec::from_iter(old.iter().map(shift));
            let pairs = pair(&in_one_file(&old), &in_one_file(&new));
            prop_assert_eq!(pairs, Vec::from_iter((0..old.len()).map(Some)));
        }

        #[test]
        fn no_function_is_paired_twice(
            sides in [0, 1].map(|_| prop::collection::btree_set(("[ab]", "[xy/]{0,4}", 0..9u32), 0..30)),
        ) {
            let [old, new] = sides.map(|side| {
                Vec::from_iter(side.iter().map(|(name, file, line)| function(name, file, *line)))
            });
            let paired = Vec::from_iter(pair(&old, &new).into_iter().flatten());
            prop_assert_eq!(BTreeSet::from_iter(&paired).len(), paired.len());
        }
    }
}
