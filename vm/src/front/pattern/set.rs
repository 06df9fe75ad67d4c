//! Sets of bytes, and the classes such as `%a` that patterns name.

use std::ops::{BitAnd, BitOr, Not};

/// A bit for each byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    pub const EMPTY: Self = Self([0; 4]);
    pub const ALL: Self = Self([u64::MAX; 4]);

    pub const fn of(byte: u8) -> Self {
        let mut words = [0; 4];
        words[byte as usize / 64] = 1 << (byte % 64);
        Self(words)
    }

    pub const fn range(first: u8, last: u8) -> Self {
        let (mut words, mut byte) = ([0; 4], first as usize);
        while byte <= last as usize {
            words[byte / 64] |= 1 << (byte % 64);
            byte += 1;
        }
        Self(words)
    }

    #[inline(always)]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }

    /// The member of a set that has exactly one.
    pub fn only_member(self) -> Option<u8> {
        let mut used = self.0.iter().enumerate().filter(|&(_, &word)| word != 0);
        let (index, word) = used.next().filter(|(_, word)| word.is_power_of_two())?;
        used.next().is_none().then_some(index as u8 * 64 + word.trailing_zeros() as u8)
    }

    const fn union(self, other: Self) -> Self {
        let (left, right) = (self.0, other.0);
        Self([left[0] | right[0], left[1] | right[1], left[2] | right[2], left[3] | right[3]])
    }
}

impl BitOr for ByteSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for ByteSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        !(!self | !other)
    }
}

impl Not for ByteSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

/// The letters that name a class. Lua 5.4 still takes `%z`, though its manual no longer has it.
const LETTERS: &[u8; 11] = b"acdglpsuwxz";

/// What each class holds in some locale.
#[derive(Clone)]
pub struct Classes([ByteSet; LETTERS.len()]);

impl Classes {
    /// The classes of the C locale.
    pub const ASCII: Self = {
        let (lower, upper) = (ByteSet::range(b'a', b'z'), ByteSet::range(b'A', b'Z'));
        let (letter, digit) = (lower.union(upper), ByteSet::range(b'0', b'9'));
        let punctuation = ByteSet::range(b'!', b'/').union(ByteSet::range(b':', b'@'));
        Self([
            letter,
            ByteSet::range(0, 31).union(ByteSet::of(127)),
            digit,
            ByteSet::range(b'!', b'~'),
            lower,
            punctuation.union(ByteSet::range(b'[', b'`')).union(ByteSet::range(b'{', b'~')),
            ByteSet::range(b'\t', b'\r').union(ByteSet::of(b' ')),
            upper,
            letter.union(digit),
            digit.union(ByteSet::range(b'a', b'f')).union(ByteSet::range(b'A', b'F')),
            ByteSet::of(0),
        ])
    };

    /// Builds the classes from `belongs`, which takes the letter of a class, and a byte.
    pub fn from_test(belongs: impl Fn(u8, u8) -> bool) -> Self {
        Self(LETTERS.map(|letter| {
            let members = (0..=u8::MAX).filter(|&byte| belongs(letter, byte));
            members.fold(ByteSet::EMPTY, |set, byte| set | ByteSet::of(byte))
        }))
    }

    /// What `%` followed by `byte` matches.
    pub(super) fn escaped(&self, byte: u8) -> ByteSet {
        match LETTERS.iter().position(|&letter| letter == byte.to_ascii_lowercase()) {
            Some(index) if byte.is_ascii_lowercase() => self.0[index],
            Some(index) => !self.0[index],
            None => ByteSet::of(byte),
        }
    }
}

/// A set, with the quickest way to find the end of a run of its members.
#[derive(Clone, Copy)]
pub struct Run {
    pub set: ByteSet,
    scan: Scan,
}

#[derive(Clone, Copy)]
enum Scan {
    ToEnd,
    Until(u8),
    EachByte,
}

impl Run {
    pub fn of(set: ByteSet) -> Self {
        let scan = match (!set).only_member() {
            Some(byte) => Scan::Until(byte),
            None if set == ByteSet::ALL => Scan::ToEnd,
            None => Scan::EachByte,
        };
        Self { set, scan }
    }

    /// The first position from `start` on that holds no member, or the subject's end.
    #[inline(always)]
    pub fn end(&self, subject: &[u8], start: usize) -> usize {
        match subject.get(start) {
            Some(&byte) if self.set.contains(byte) => self.end_after(subject, start),
            _ => start,
        }
    }

    /// As [`end`](Self::end), for a position `member` that is known to hold a member.
    #[inline(always)]
    pub fn end_after(&self, subject: &[u8], member: usize) -> usize {
        let mut position = member + 1;
        match self.scan {
            Scan::ToEnd => subject.len(),
            Scan::Until(byte) => memchr::memchr(byte, &subject[position..])
                .map_or(subject.len(), |count| position + count),
            Scan::EachByte => {
                while subject.get(position).is_some_and(|&byte| self.set.contains(byte)) {
                    position += 1;
                }
                position
            }
        }
    }
}
