//! How each family of models marks its reasoning. A family is told by its template.

use Phase::*;

/// Where a reply stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    /// Nothing but whitespace has been written, so either part may follow.
    Start,
    /// Markup that leads to the answer, unless it names the reasoning. It is shown to no one.
    Header,
    /// Markup that leads to the reasoning.
    ReasoningHeader,
    /// After the opening tag, until the first word.
    ReasoningGap,
    Reasoning,
    /// After the closing tag, until the first word.
    AnswerGap,
    Answer,
    /// Like the last two, inside tags of the answer's own.
    WrappedGap,
    Wrapped,
}

/// In any of these phases, this tag leads to that one.
pub(crate) type Move = (&'static [Phase], &'static str, Phase);

pub(crate) struct Family {
    /// What its templates hold, all of it.
    signs: &'static [&'static str],
    /// What the model writes before its reasoning, and between that and its answer.
    pub open: &'static str,
    pub close: &'static str,
    /// What it writes before an answer that it begins at once.
    pub answer_header: &'static str,
    pub moves: &'static [Move],
}

const BEFORE_REASONING: &[Phase] = &[Start, ReasoningGap, AnswerGap];
const BEFORE_ANSWER: &[Phase] = &[Start, ReasoningGap, Reasoning, AnswerGap];
const IN_TEXT: &[Phase] = &[Start, ReasoningGap, Reasoning, AnswerGap, Answer];

/// A model that doesn't reason.
pub(crate) static PLAIN: Family =
    Family { signs: &[], open: "", close: "", answer_header: "", moves: &[] };

/// Qwen, SmolLM3, DeepSeek, GLM and most others. An answer may speak of these tags.
pub(crate) static THINK: Family = Family {
    signs: &["</think>"],
    open: "<think>",
    close: "</think>",
    moves: &[(BEFORE_REASONING, "<think>", ReasoningGap), (BEFORE_ANSWER, "</think>", AnswerGap)],
    ..PLAIN
};

/// Some templates only ever write the opening tag.
static THINK_OPENED: Family = Family { signs: &["<think>"], ..THINK };

/// Granite 3.2 and 3.3, which put the answer between tags too.
static GRANITE: Family = Family {
    signs: &["</think>", "<response>", "</response>"],
    moves: &[
        (BEFORE_REASONING, "<think>", ReasoningGap),
        (BEFORE_ANSWER, "</think>", AnswerGap),
        (&[AnswerGap], "<response>", WrappedGap),
        (&[WrappedGap, Wrapped], "</response>", Answer),
    ],
    ..THINK
};

static MISTRAL: Family = Family {
    signs: &["[/THINK]"],
    open: "[THINK]",
    close: "[/THINK]",
    moves: &[(IN_TEXT, "[THINK]", ReasoningGap), (BEFORE_ANSWER, "[/THINK]", AnswerGap)],
    ..PLAIN
};

static GEMMA_4: Family = Family {
    signs: &["<|channel>", "<channel|>"],
    open: "<|channel>thought\n",
    close: "<channel|>",
    moves: &[
        (IN_TEXT, "<|channel>", ReasoningHeader),
        (&[ReasoningHeader], "thought", ReasoningGap),
        (&[ReasoningHeader], "\n", ReasoningGap),
        (&[ReasoningHeader], "<channel|>", AnswerGap),
        (BEFORE_ANSWER, "<channel|>", AnswerGap),
    ],
    ..PLAIN
};

/// gpt-oss, whose reply is a row of messages, each with a header that names its channel.
static HARMONY: Family = Family {
    signs: &["<|channel|>", "<|message|>"],
    open: "<|channel|>analysis<|message|>",
    close: "<|end|><|start|>assistant<|channel|>final<|message|>",
    answer_header: "<|channel|>final<|message|>",
    moves: &[
        (IN_TEXT, "<|channel|>", Header),
        (IN_TEXT, "<|start|>", Header),
        (IN_TEXT, "<|end|>", Header),
        (&[Header], "analysis", ReasoningHeader),
        (&[Header], "<|message|>", AnswerGap),
        (&[ReasoningHeader], "<|message|>", ReasoningGap),
    ],
};

impl Family {
    pub fn of(template: &str) -> &'static Self {
        let families = [&HARMONY, &GEMMA_4, &MISTRAL, &GRANITE, &THINK, &THINK_OPENED];
        let fits = |family: &&Self| family.signs.iter().all(|sign| template.contains(sign));
        families.into_iter().find(fits).unwrap_or(&PLAIN)
    }

    pub fn reasons(&self) -> bool {
        !self.moves.is_empty()
    }

    /// Up to where a call can begin, which is before the header of an answer.
    pub fn close_before_call(&self) -> &'static str {
        self.close.strip_suffix(self.answer_header).unwrap_or(self.close)
    }

    /// Those that have the form of one, and not the words of a header.
    pub fn tags(&self) -> impl Iterator<Item = &'static str> {
        self.moves.iter().map(|&(_, tag, _)| tag).filter(|tag| tag.starts_with(['<', '[']))
    }

    /// Whether its tags can also begin and end turns.
    pub fn has_headers(&self) -> bool {
        self.moves.iter().any(|&(.., to)| to == Header)
    }
}

/// Whether a model with this template reasons before it answers.
pub fn reasons(template: &str) -> bool {
    Family::of(template).reasons()
}
