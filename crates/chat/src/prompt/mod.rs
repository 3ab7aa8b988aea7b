//! What a generation continues, and its tokens.

mod conversation;
mod escaping;
mod fitting;
mod jinja;
mod markup;
mod sequel;
mod template;
mod tools;

use std::borrow::Cow;
use std::sync::Arc;

pub use jinja::{Compile, CompiledTemplate, compile_here};
use logitbox_calls::Format;
use logitbox_engine::{TextError, Token, Tokenizer};
use markup::{Escaping, Markup, Writer, unused_character};
use serde_json::json;
use template::Template;

use crate::family::{Family, Phase, THINK};
use crate::reply::{Place, Syntax};
use crate::{Conversation, ReplyStart, Tool};

/// Messages in a chat, where one with tool calls counts once for each. Some templates take time for each pair of them.
pub const MAX_MESSAGES: usize = 4096;

/// Tokens at the end of a raw prompt that can hold any opening tag.
const TAIL_TOKENS: usize = 64;

/// One model's template and tags.
pub struct Chat {
    tokenizer: Arc<Tokenizer>,
    /// A model without a usable template still serves raw prompts.
    template: Result<Template, String>,
    /// Whether the template knows the opening tag. One that only strips old reasoning doesn't.
    template_opens: bool,
    markup: Markup,
    syntax: Arc<Syntax>,
    /// For a model whose template has no reasoning, where the client itself writes `<think>`.
    borrowed_syntax: Arc<Syntax>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PromptSource {
    pub body: Body,
    /// Text to append; after messages, the start of the assistant's turn. It yields no control token,
    /// but there for the tags around reasoning.
    pub prefill: String,
    /// Begin a text or a chat with the model's BOS token, if it uses one.
    pub add_special: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    /// Used as written: control tokens in it are parsed.
    Text(String),
    /// Used untouched.
    Tokens(Vec<Token>),
    Conversation(Conversation),
}

impl From<Body> for PromptSource {
    fn from(body: Body) -> Self {
        Self { body, prefill: String::new(), add_special: true }
    }
}

pub struct Prompt {
    pub tokens: Vec<Token>,
    pub reply: ReplyStart,
}

/// By the part of the source that is at fault.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum PromptError {
    #[error("{0}")]
    Body(String),
    #[error("{0}")]
    Variables(String),
    #[error("{0}")]
    Tools(String),
}

impl From<TextError> for PromptError {
    fn from(error: TextError) -> Self {
        Self::Body(error.to_string())
    }
}

/// A prompt's text, with seams, and where it leaves the reply.
struct PromptText {
    text: String,
    place: Place,
    /// If it isn't the template's.
    syntax: Option<Arc<Syntax>>,
    may_open: bool,
    budget: Option<usize>,
}

impl PromptText {
    fn new(text: String, place: Place) -> Self {
        Self { text, place, syntax: None, may_open: true, budget: None }
    }

    /// The tags around reasoning keep their meaning in `start`, even where they are control tokens.
    /// `write` adds the rest.
    fn begin_reply(&mut self, mut start: &str, family: &Family, write: impl Fn(&mut Self, &str)) {
        if self.place.phase == Phase::Start {
            let opens = start.starts_with(family.open);
            let (tag, next) = match opens {
                true => (family.open, Phase::ReasoningGap),
                false => (family.answer_header, Phase::AnswerGap),
            };
            if !tag.is_empty() {
                self.write_tag(tag, next);
                start = start.strip_prefix(tag).unwrap_or(start);
            }
        }
        let parts = start.split_once(family.close).filter(|_| self.place.is_reasoning());
        if let Some((reasoning, answer)) = parts {
            write(self, reasoning);
            self.write_tag(family.close, Phase::AnswerGap);
            start = answer;
        }
        write(self, start);
    }

    fn write_tag(&mut self, tag: &str, next: Phase) {
        self.text += tag;
        self.place = Place::new(next);
    }
}

impl Chat {
    pub fn new(
        tokenizer: &Arc<Tokenizer>,
        template: Option<&str>,
        compile: Compile,
    ) -> Result<Self, String> {
        let (vocabulary, source) = (tokenizer.vocabulary(), template.unwrap_or_default());
        let spell = |token: Option<Token>| {
            String::from_utf8_lossy(token.map_or(&[], |token| vocabulary.bytes(token))).into_owned()
        };
        let template = match template
            .map(|source| Template::new(source, tokenizer.bos_and_eos().map(spell), compile))
        {
            Some(Ok(template)) => Ok(template),
            Some(Err(error)) => Err(format!("the model's chat template is broken ({error})")),
            None => Err("the model has no chat template".into()),
        };
        let family = Family::of(source);
        Ok(Self {
            tokenizer: Arc::clone(tokenizer),
            template,
            template_opens: family.tags().next().is_some_and(|tag| source.contains(tag)),
            markup: Markup::new(vocabulary, family, source)?,
            syntax: Arc::new(Syntax::new(family, tokenizer)),
            borrowed_syntax: Arc::new(Syntax::new(&THINK, tokenizer)),
        })
    }

    /// Whether no user's text can become this token.
    pub fn is_markup(&self, token: Token) -> bool {
        self.markup.has(token)
    }

    /// More than `most` tokens may be only the start of the prompt.
    pub fn prompt(&self, source: &PromptSource, most: usize) -> Result<Prompt, PromptError> {
        let (tokenizer, prefill) = (&self.tokenizer, &source.prefill);
        let texts = source.texts();
        let seam = unused_character(texts.iter().map(|text| &**text));
        let seam = seam.ok_or(PromptError::Body("it uses every private-use character".into()))?;
        let may_forge = texts.iter().any(|text| self.markup.may_begin_in(text));
        let (given, mut rendered) = match &source.body {
            Body::Text(text) => (&[][..], self.raw_text(text.clone())),
            Body::Tokens(tokens) => {
                let tail =
                    tokenizer.detokenize(&tokens[tokens.len().saturating_sub(TAIL_TOKENS)..])?;
                (&tokens[..], PromptText { text: String::new(), ..self.raw_text(tail) })
            }
            Body::Conversation(conversation) => {
                (&conversation.history[..], self.render(conversation, seam, may_forge)?)
            }
        };
        tokenizer.vocabulary().check(given)?;
        let syntax = rendered.syntax.take().unwrap_or_else(|| {
            let syntax = Arc::clone(self.syntax_for(prefill));
            if !Arc::ptr_eq(&syntax, &self.syntax) {
                rendered.place = syntax.start();
            }
            syntax
        });
        let is_chat = matches!(source.body, Body::Conversation(_));
        let escaping = Escaping { seam, everywhere: false };
        let write = |rendered: &mut PromptText, text: &str| {
            syntax.read_text(&mut rendered.place, text.as_bytes(), &mut drop);
            rendered.place.settle(&mut drop);
            rendered.text += &self.markup.break_up(text, Writer::Prefill, escaping);
        };
        match is_chat && !prefill.is_empty() {
            true => rendered.begin_reply(prefill, syntax.family, write),
            false => write(&mut rendered, prefill),
        }

        let mut tokens = given.to_vec();
        for part in rendered.text.split(seam) {
            tokenizer.encode(part, true, !tokens.is_empty(), most, &mut tokens)?;
        }
        if is_chat {
            sequel::drop_second_end(&mut tokens, given.len(), tokenizer.vocabulary());
        }
        if source.add_special && given.is_empty() && !matches!(source.body, Body::Tokens(_)) {
            tokenizer.begin_with_bos(&mut tokens);
        }
        let PromptText { place, may_open, budget, .. } = rendered;
        let mut reply = ReplyStart { syntax, place, is_chat, may_open, budget, calls: None };
        if let Body::Conversation(Conversation { tools, .. }) = &source.body
            && !tools.listed.is_empty()
        {
            reply.expect_calls(tools, self.call_format()).map_err(PromptError::Tools)?;
        }
        Ok(Prompt { tokens, reply })
    }

    fn call_format(&self) -> &'static Format {
        self.template
            .as_ref()
            .ok()
            .and_then(|template| template.call_format)
            .unwrap_or(Format::DEFAULT)
    }

    /// For a reply that begins with this text.
    fn syntax_for(&self, start: &str) -> &Arc<Syntax> {
        let borrows = !self.syntax.family.reasons() && start.trim_start().starts_with(THINK.open);
        if borrows { &self.borrowed_syntax } else { &self.syntax }
    }

    fn raw_text(&self, text: String) -> PromptText {
        let borrows = !self.syntax.family.reasons() && text.trim_end().ends_with(THINK.open);
        let syntax = borrows.then(|| Arc::clone(&self.borrowed_syntax));
        let rendered = self.prompt_text(text, syntax.as_ref().unwrap_or(&self.syntax));
        PromptText { syntax, ..rendered }
    }

    /// Only the very end counts, because a tag before it may be one that a user wrote.
    fn prompt_text(&self, text: String, syntax: &Syntax) -> PromptText {
        let ends_with =
            |tag: &str| syntax.family.reasons() && text.trim_end().ends_with(tag.trim_end());
        let place = if ends_with(syntax.family.open) {
            Place::new(Phase::ReasoningGap)
        } else if ends_with(syntax.family.close) {
            Place::new(Phase::AnswerGap)
        } else {
            syntax.start()
        };
        PromptText::new(text, place)
    }
}

impl PromptSource {
    /// All that the client wrote.
    fn texts(&self) -> Vec<Cow<'_, str>> {
        let mut texts = vec![Cow::from(&self.prefill)];
        match &self.body {
            Body::Text(text) => texts.push(text.into()),
            Body::Tokens(_) => {}
            Body::Conversation(Conversation { messages, variables, tools, .. }) => {
                let calls = messages.iter().flat_map(|message| &message.calls);
                let calls = calls.map(|call| json!([call.name, call.arguments]));
                let values = tools.listed.iter().map(Tool::definition).chain(calls);
                texts
                    .extend(values.chain([json!(variables)]).map(|value| value.to_string().into()));
                texts.extend(
                    messages.iter().flat_map(|m| [&m.content, &m.reasoning]).map(Cow::from),
                );
            }
        }
        texts
    }
}
