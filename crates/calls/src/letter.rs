//! A reply as a row of letters, so that a format reads the same in any vocabulary.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Letter {
    Byte(u8),
    /// A control or end token. Text that spells one is only text.
    Control(u32),
    /// In a format: any ASCII letter or digit.
    Alphanumeric,
}

pub type Letters = Vec<Letter>;

/// The most bytes in the spelling of a format's control token.
const LONGEST_TAG: usize = 40;

impl Letter {
    pub fn of_bytes(bytes: &[u8]) -> Letters {
        bytes.iter().copied().map(Self::Byte).collect()
    }

    /// `control` gives the control token that has a spelling.
    pub(crate) fn spell(mut text: &str, control: &dyn Fn(&str) -> Option<u32>) -> Letters {
        let mut letters = Letters::new();
        while let Some(first) = text.chars().next() {
            let longest = if "<[｜".contains(first) { LONGEST_TAG } else { 0 };
            let tag = (2..=longest).rev().find_map(|end| Some((control(text.get(..end)?)?, end)));
            let (own, rest) = text.split_at(tag.map_or(first.len_utf8(), |(_, end)| end));
            match (tag, first) {
                (Some((token, _)), _) => letters.push(Self::Control(token)),
                (None, '\0') => letters.push(Self::Alphanumeric),
                (None, _) => letters.extend(own.bytes().map(Self::Byte)),
            }
            text = rest;
        }
        letters
    }

    /// Whether `written` can stand where a format has this one.
    pub fn takes(self, written: Self) -> bool {
        match (self, written) {
            (Self::Alphanumeric, Self::Byte(byte)) => byte.is_ascii_alphanumeric(),
            _ => self == written,
        }
    }

    pub fn byte(self) -> Option<u8> {
        if let Self::Byte(byte) = self { Some(byte) } else { None }
    }
}

/// What is left of `way` once `written` has begun it.
pub(crate) fn rest_of<'a>(way: &'a [Letter], written: &[Letter]) -> Option<&'a [Letter]> {
    let (begun, rest) = way.split_at_checked(written.len())?;
    begun.iter().zip(written).all(|(own, other)| own.takes(*other)).then_some(rest)
}

/// The newest letters, while they may be the start of a mark.
#[derive(Clone, Default)]
pub(crate) struct Pending(pub Letters);

pub(crate) enum Found<Meaning> {
    Mark(Meaning, Letters),
    Plain(Letter),
}

impl Pending {
    /// Takes out its oldest letters, if it is now certain what they are. Empty marks don't count.
    pub fn next<'a, Meaning>(
        &mut self,
        marks: impl IntoIterator<Item = (&'a [Letter], Meaning)>,
    ) -> Option<Found<Meaning>> {
        self.0.first()?;
        let mut may_grow = false;
        for (mark, meaning) in marks.into_iter().filter(|(mark, _)| !mark.is_empty()) {
            if self.0.get(..mark.len()).is_some_and(|start| rest_of(mark, start).is_some()) {
                return Some(Found::Mark(meaning, self.0.drain(..mark.len()).collect()));
            }
            may_grow |= rest_of(mark, &self.0).is_some();
        }
        (!may_grow).then(|| Found::Plain(self.0.remove(0)))
    }
}
