//! Where one call spends its time, from samples of its stack.

use vmtrace_provider::Function;

use crate::core::probes::functions::with_frame;
use crate::core::probes::places::Place;
use crate::core::state::Frame;

/// Past this many spots, a new one only adds to the time of its own line.
const DETAILED_SPOTS: usize = 64;

/// The innermost native if there is one, the innermost Lua function, and the call's own frame.
pub type Sample<'a> = [Option<&'a Frame>; 3];

struct Spot {
    places: [Option<Place>; 3],
    ns: u64,
}

#[derive(Default)]
pub struct HotSpots(Vec<Spot>);

/// What tells places apart: the address of the function, and the line.
type PlaceKey = Option<(usize, u32)>;

fn key_of(place: &Option<Place>) -> PlaceKey {
    place.as_ref().map(|place| (place.function.address(), place.line))
}

impl HotSpots {
    pub fn add(&mut self, mut sample: Sample<'_>, ns: u64) {
        let key = |frame: &Frame| {
            Some((with_frame(frame, Function::address)?, frame.line().unwrap_or(0)))
        };
        let keys = sample.map(|frame| frame.and_then(key));
        let find = |keys: [PlaceKey; 3]| {
            self.0.iter().position(|spot| spot.places.each_ref().map(key_of) == keys)
        };
        let mut found = find(keys);
        if found.is_none() && self.0.len() >= DETAILED_SPOTS {
            (found, sample) = (find([None, None, keys[2]]), [None, None, sample[2]]);
        }
        match found {
            Some(index) => self.0[index].ns += ns,
            None => self.0.push(Spot { places: sample.map(|frame| frame.and_then(Place::of)), ns }),
        }
    }

    /// The call's own line that has the most time, after the callees that have the most of that, and
    /// the time of the line.
    pub fn hottest(&self) -> (Vec<Place>, u64) {
        let line_ns = |spot: &Spot| -> u64 {
            let is_on_line = |other: &&Spot| key_of(&other.places[2]) == key_of(&spot.places[2]);
            self.0.iter().filter(is_on_line).map(|other| other.ns).sum()
        };
        let Some(spot) = self.0.iter().max_by_key(|spot| (line_ns(spot), spot.ns)) else {
            return (Vec::new(), 0);
        };
        let mut places = Vec::from(spot.places.clone());
        places.dedup_by_key(|place| key_of(place));
        (places.into_iter().flatten().collect(), line_ns(spot))
    }
}
