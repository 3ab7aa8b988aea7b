//! Follows a reply letter by letter, from its text into its calls.

use std::sync::Arc;

use crate::arguments::Arguments;
use crate::format::Within;
use crate::letter::{Found, Letter, Letters, Pending, rest_of};
use crate::setup::{Choice, Language};

/// Line breaks that may come before a required call.
const MOST_BLANKS: usize = 2;

/// What the letters so far have turned out to be, in their order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    /// One letter of the reasoning or the answer, or of a tag between them.
    Text,
    /// This many letters of a tag that belongs to no call.
    Stray(usize),
    /// A call of the tool with this index begins. No text follows.
    Call(usize),
    /// More of its arguments, as JSON.
    Json(u8),
    Whole,
}

/// The letter can't stand there, and the reader is of no further use.
#[derive(Debug, PartialEq)]
pub struct Unexpected;

/// A copy is cheap, so one can be kept for each token.
#[derive(Clone)]
pub struct Reader {
    language: Arc<Language>,
    state: State,
    calls: usize,
}

/// Most hold what has been written of their part.
#[derive(Clone)]
enum State {
    Text(Part, Pending),
    Opening(Letters),
    Name(Letters),
    AfterName(usize, Letters),
    Arguments(usize, Arguments),
    AfterArguments(Letters),
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// Only this much whitespace has come since the prompt or the reasoning.
    Start {
        blanks: usize,
        has_reasoned: bool,
    },
    Reasoning,
    Answer,
}

#[derive(Clone, Copy)]
enum Mark {
    Trigger,
    Leads(Part),
    Stray,
}

type Read = Result<(), Unexpected>;

impl Reader {
    pub fn new(language: Arc<Language>) -> Self {
        let part = match &language.setup.reasoning {
            Some(reasoning) if reasoning.is_open => Part::Reasoning,
            _ => Part::Start { blanks: 0, has_reasoned: false },
        };
        Self { language, state: State::Text(part, Pending::default()), calls: 0 }
    }

    pub fn read(&mut self, letter: Letter, tell: &mut impl FnMut(Event)) -> Read {
        let language = &*self.language;
        let is_among = |ways: &[Letters], written: &[Letter]| {
            ways.iter().any(|way| rest_of(way, written).is_some_and(<[_]>::is_empty))
        };
        let begins = |ways: &[Letters], written: &[Letter]| {
            ways.iter().any(|way| rest_of(way, written).is_some())
        };
        match &mut self.state {
            State::Text(_, pending) => {
                pending.0.push(letter);
                return self.read_text(tell);
            }
            State::Opening(written) => {
                written.push(letter);
                if is_among(&language.openings, written) {
                    self.state = State::Name(Letters::new());
                } else if !begins(&language.openings, written) {
                    return Err(Unexpected);
                }
            }
            State::Name(written) => {
                written.push(letter);
                if !begins(&language.names, written) {
                    written.pop();
                    let tool = language.names.iter().position(|name| name == written);
                    let tool = tool.ok_or(Unexpected)?;
                    tell(Event::Call(tool));
                    self.state = match is_among(&language.after_name, &[]) {
                        true => State::Arguments(tool, Arguments::default()),
                        false => State::AfterName(tool, Letters::new()),
                    };
                    return self.read(letter, tell);
                }
            }
            State::AfterName(tool, written) => {
                written.push(letter);
                if is_among(&language.after_name, written) {
                    self.state = State::Arguments(*tool, Arguments::default());
                } else if !begins(&language.after_name, written) {
                    return Err(Unexpected);
                }
            }
            State::Arguments(tool, arguments) => {
                let (notation, tool) = (language.notation.as_ref(), &language.setup.tools[*tool]);
                let mut write = |byte| tell(Event::Json(byte));
                if arguments.read(letter, notation, &tool.parameters, &mut write)? {
                    tell(Event::Whole);
                    self.calls += 1;
                    self.state = State::AfterArguments(Letters::new());
                }
            }
            State::AfterArguments(written) => {
                written.push(letter);
                if is_among(&language.next, written) {
                    self.state = State::Name(Letters::new());
                } else if !begins(&language.next, written) && !begins(&language.end, written) {
                    return Err(Unexpected);
                }
            }
        }
        Ok(())
    }

    fn read_text(&mut self, tell: &mut impl FnMut(Event)) -> Read {
        let choice = self.language.setup.choice;
        while let State::Text(part, pending) = &mut self.state {
            match pending.next(marks(&self.language, *part)) {
                None => break,
                Some(Found::Mark(Mark::Trigger, _)) if choice == Choice::None => {
                    return Err(Unexpected);
                }
                Some(Found::Mark(Mark::Trigger, mut written)) => {
                    written.append(&mut pending.0);
                    self.state = State::Opening(Letters::new());
                    return written.into_iter().try_for_each(|letter| self.read(letter, tell));
                }
                Some(Found::Mark(Mark::Stray, written)) => tell(Event::Stray(written.len())),
                Some(Found::Mark(Mark::Leads(next), written)) => {
                    written.iter().for_each(|_| tell(Event::Text));
                    *part = next;
                }
                Some(Found::Plain(letter)) => {
                    tell(Event::Text);
                    match (&mut *part, letter) {
                        (
                            Part::Start { blanks, .. },
                            Letter::Byte(b' ' | b'\n' | b'\r' | b'\t'),
                        ) => *blanks += 1,
                        (Part::Start { .. }, _) if choice == Choice::Required => {
                            return Err(Unexpected);
                        }
                        (Part::Start { .. }, _) => *part = Part::Answer,
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    pub fn has_begun_calls(&self) -> bool {
        !matches!(self.state, State::Text(..))
    }

    /// Whether the reply would be whole if it ended here.
    pub fn may_end(&self) -> bool {
        match &self.state {
            State::Text(..) => self.language.setup.choice != Choice::Required,
            State::AfterArguments(written) => {
                rests(&self.language.end, written).any(<[_]>::is_empty)
            }
            _ => false,
        }
    }

    /// How many of the newest letters may be the start of a tag.
    pub fn undecided(&self) -> usize {
        if let State::Text(_, pending) = &self.state { pending.0.len() } else { 0 }
    }

    /// How many calls have all their arguments.
    pub fn whole_calls(&self) -> usize {
        self.calls
    }

    /// The tool that is being called, or the only one that can be, or the one whose name may just have ended.
    pub fn tool(&self) -> Option<usize> {
        match &self.state {
            State::AfterName(tool, _) | State::Arguments(tool, _) => Some(*tool),
            State::Name(written) => {
                let names = || self.language.names.iter().enumerate();
                let mut begun = names().filter(|(_, name)| name.starts_with(written));
                let only = begun.next().filter(|_| begun.next().is_none());
                only.or_else(|| names().find(|(_, name)| *name == written)).map(|(tool, _)| tool)
            }
            _ => None,
        }
    }

    /// The call from its name on, until its arguments begin.
    pub fn head(&self) -> Option<Letters> {
        match &self.state {
            State::Name(written) => Some(written.clone()),
            State::AfterName(tool, written) => {
                Some([&self.language.names[*tool][..], written].concat())
            }
            _ => None,
        }
    }

    /// Each way in which the reply can go on, up to the next arguments at most. `None` where text is
    /// free. It is empty from the letter after a name to the end of its arguments.
    pub fn ways(&self) -> Option<Vec<Letters>> {
        let language = &*self.language;
        let to_names = |ways: &[Letters], written: &[Letter]| {
            let heads = |rest| language.names.iter().map(move |name| [rest, &name[..]].concat());
            Vec::from_iter(rests(ways, written).flat_map(heads))
        };
        let owned = |ways, written| rests(ways, written).map(<[_]>::to_vec);
        let mut ways = match &self.state {
            State::Text(Part::Start { blanks, has_reasoned }, Pending(written))
                if language.setup.choice == Choice::Required =>
            {
                let mut ways = to_names(&language.openings, written);
                let open = std::slice::from_ref(&language.open_reasoning);
                ways.extend(owned(open, written).filter(|_| !has_reasoned));
                let room = MOST_BLANKS.saturating_sub(if written.is_empty() {
                    *blanks
                } else {
                    MOST_BLANKS
                });
                let breaks = (1..=room).map(|count| vec![Letter::Byte(b'\n'); count]);
                ways.extend(breaks.flat_map(|gap| {
                    language.openings.iter().map(move |way| [&gap[..], way].concat())
                }));
                ways
            }
            State::Text(..) => return None,
            State::Opening(written) => to_names(&language.openings, written),
            State::Name(written) => {
                // A token may run on past the name, but not into the arguments.
                let after =
                    language.after_name.iter().map(|way| &way[..way.len().saturating_sub(1)]);
                let heads = |rest| after.clone().map(move |after| [rest, after].concat());
                rests(&language.names, written).flat_map(heads).collect()
            }
            State::AfterName(..) | State::Arguments(..) => Vec::new(),
            State::AfterArguments(written) => {
                owned(&language.end, written).chain(to_names(&language.next, written)).collect()
            }
        };
        ways.retain(|way| !way.is_empty());
        Some(ways)
    }

    /// What would begin a call, while the answer has no text yet.
    pub fn triggers(&self) -> Vec<&[Letter]> {
        let triggers = self.language.triggers.iter();
        match (&self.state, self.language.setup.choice) {
            (
                State::Text(Part::Start { .. }, Pending(written)),
                Choice::Auto | Choice::Required,
            ) => triggers.filter_map(|(trigger, _)| rest_of(trigger, written)).collect(),
            _ => Vec::new(),
        }
    }
}

fn rests<'a>(ways: &'a [Letters], written: &[Letter]) -> impl Iterator<Item = &'a [Letter]> {
    ways.iter().filter_map(move |way| rest_of(way, written))
}

/// What is more than text in this part.
fn marks(language: &Language, part: Part) -> impl Iterator<Item = (&[Letter], Mark)> {
    let counts = move |within| match part {
        Part::Start { .. } => true,
        Part::Answer => within != Within::Start,
        Part::Reasoning => within == Within::Reply,
    };
    let triggers = language.triggers.iter().filter(move |(_, within)| counts(*within));
    let leading = match part {
        Part::Start { .. } => Some((&language.open_reasoning, Part::Reasoning)),
        Part::Reasoning => {
            Some((&language.close_reasoning, Part::Start { blanks: 0, has_reasoned: true }))
        }
        Part::Answer => None,
    };
    let has_answer = part != Part::Reasoning && language.setup.choice != Choice::Required;
    let strays = language.other_tags.iter().filter(move |_| has_answer);
    (triggers.map(|(trigger, _)| (&trigger[..], Mark::Trigger)))
        .chain(leading.map(|(tag, next)| (&tag[..], Mark::Leads(next))))
        .chain(strays.map(|tag| (&tag[..], Mark::Stray)))
}
