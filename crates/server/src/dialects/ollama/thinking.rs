//! Ollama's clients get a model's reasoning apart from its answer.

use logitbox_models::Card;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

pub(super) fn can_think(card: &Card) -> bool {
    card.chat_template().is_some_and(|template| template.contains(CLOSE))
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Split {
    pub thinking: String,
    pub answer: String,
}

pub(super) struct Splitter {
    phase: Phase,
    /// Whether a tag came last, so that the whitespace after it is still to be dropped.
    follows_tag: bool,
    /// What may be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Undecided,
    Thinking,
    Answering,
}

impl Splitter {
    /// Some templates end the `prompt` with the opening tag.
    pub fn after(prompt: &str) -> Self {
        let is_open = prompt.trim_end().ends_with(OPEN);
        let phase = if is_open { Phase::Thinking } else { Phase::Undecided };
        Self { phase, follows_tag: is_open, held: String::new() }
    }

    pub fn split(&mut self, more: &str, is_last: bool) -> Split {
        let whole = std::mem::take(&mut self.held) + more;
        let (mut text, mut split) = (whole.as_str(), Split::default());
        if self.phase == Phase::Undecided {
            match text.trim_start().strip_prefix(OPEN) {
                Some(rest) => (text, self.phase, self.follows_tag) = (rest, Phase::Thinking, true),
                None if is_last || !OPEN.starts_with(text.trim_start()) => {
                    self.phase = Phase::Answering;
                }
                None => self.held = text.to_owned(),
            }
        }
        if self.phase == Phase::Thinking {
            text = self.without_gap(text);
            if let Some((thinking, rest)) = text.split_once(CLOSE) {
                (text, self.phase, self.follows_tag) = (rest, Phase::Answering, true);
                split.thinking = thinking.to_owned();
            } else {
                let begun = (1..CLOSE.len()).find(|&n| !is_last && text.ends_with(&CLOSE[..n]));
                let (thinking, held) = text.split_at(text.len() - begun.unwrap_or(0));
                (split.thinking, self.held) = (thinking.to_owned(), held.to_owned());
            }
        }
        if self.phase == Phase::Answering {
            split.answer = self.without_gap(text).to_owned();
        }
        split
    }

    fn without_gap<'a>(&mut self, text: &'a str) -> &'a str {
        let text = if self.follows_tag { text.trim_start() } else { text };
        self.follows_tag &= text.is_empty();
        text
    }
}

#[test]
fn splits_alike_wherever_the_text_is_cut() {
    let cases = [
        ("", "\n<think>\né < 2</think>\n\nYes </think>", "é < 2", "Yes </think>"),
        ("<think>\n", " Hm.</think> No", "Hm.", "No"),
        ("", " <thin", "", " <thin"),
        ("", "<think>cut </thi", "cut </thi", ""),
        ("", "A <think>b</think>", "", "A <think>b</think>"),
    ];
    for (prompt, text, thinking, answer) in cases {
        for size in 1..=text.len() {
            let (mut splitter, mut joined) = (Splitter::after(prompt), Split::default());
            let characters: Vec<_> = text.chars().collect();
            let pieces = characters.chunks(size).map(|piece| (String::from_iter(piece), false));
            for (piece, is_last) in pieces.chain([(String::new(), true)]) {
                let split = splitter.split(&piece, is_last);
                joined.thinking += &split.thinking;
                joined.answer += &split.answer;
            }
            assert_eq!(joined, Split { thinking: thinking.into(), answer: answer.into() });
        }
    }
}
