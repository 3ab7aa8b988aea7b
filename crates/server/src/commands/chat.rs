//! `logitbox chat`: a conversation in the terminal.

use std::io::{IsTerminal, stdin};

use anyhow::Result;
use logitbox_chat::ReplyText;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::flags::{LoadFlags, SamplingFlags, load_plugins, user_message};
use super::reply_printer::ReplyPrinter;
use crate::api::native::generate::GenerateRequest;
use crate::api::native::prompt::ChatMessage;
use crate::error::{ApiError, Code};
use crate::home;
use crate::service::{Caller, UNLIMITED};
use crate::terminal::printable;

const HELP: &str = "\
/clear      Begin again.
/undo       Take back your last message and its reply.
/think      Let the model reason; /nothink turns that off.
/bye        Leave, as Ctrl-D does. Ctrl-C stops a reply.
\"\"\"         Begin or end a message of several lines.";

const FENCE: &str = "\"\"\"";

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Chat {
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    model: LoadFlags,
}

impl Chat {
    pub fn run(mut self) -> Result<()> {
        let (catalog, plugins) = load_plugins(self.sampling.plugin.clone())?;
        let caller = self.model.load_with(catalog)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut input, mut turns) = (Input::open()?, Vec::new());
        while let Some(text) = input.next_message()? {
            match text.trim() {
                "" => {}
                "/bye" | "/exit" => break,
                "/help" | "/?" => eprintln!("{HELP}"),
                "/clear" => turns.clear(),
                "/undo" => turns.truncate(turns.len().saturating_sub(2)),
                command @ ("/think" | "/nothink") => {
                    self.sampling.think = Some(command == "/think")
                }
                other if is_command(other) => eprintln!("That is no command here.\n{HELP}"),
                _ => {
                    let message = user_message(unfenced(&text).to_owned());
                    let mut request = self.sampling.request();
                    request.max_tokens.get_or_insert(UNLIMITED);
                    request.plugins = Some(plugins.clone());
                    let earlier = self.sampling.system_message().into_iter().chain(turns.clone());
                    request.messages = Some(earlier.chain([message.clone()]).collect());
                    match runtime.block_on(reply(request, &caller, input.is_typed)) {
                        Ok(reply) => turns.extend([message, reply]),
                        Err(error) if input.is_typed => explain(&error),
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(())
    }
}

/// Such as Ollama's `/set`, and unlike a path.
fn is_command(text: &str) -> bool {
    let word = text.strip_prefix('/').and_then(|rest| rest.split(' ').next());
    word.is_some_and(|word| word.chars().all(|letter| letter.is_ascii_lowercase()))
}

fn unfenced(text: &str) -> &str {
    match text.strip_prefix(FENCE) {
        Some(rest) => rest.trim_end().trim_end_matches(FENCE).trim_matches('\n'),
        None => text,
    }
}

/// A reply that is interrupted stays as far as it got.
async fn reply(
    request: GenerateRequest,
    caller: &Caller,
    may_interrupt: bool,
) -> Result<ChatMessage> {
    let (job, mut printer) = (request.job(caller)?.0, ReplyPrinter::new(false));
    let (tags, updates) = (job.prompts[0].reply.tags(), job.run()?);
    tokio::select! {
        printed = printer.print(updates) => printed?,
        _ = tokio::signal::ctrl_c(), if may_interrupt => printer.end_line()?,
    }
    // SmolLM3's template finds reasoning only in the content, and without it the model stops reasoning.
    let has_tags = tags.is_some_and(|[_, close]| printer.text.contains(close));
    let (content, reasoning) = match printer.so_far {
        _ if has_tags => (printer.text, None),
        ReplyText { reasoning, answer, .. } => (answer, Some(reasoning)),
    };
    Ok(ChatMessage { reasoning, ..ChatMessage::new("assistant", content) })
}

/// The conversation goes on without the message that failed.
fn explain(error: &anyhow::Error) {
    eprintln!("error: {}", printable(&format!("{error:#}")));
    if error.downcast_ref().is_some_and(|error: &ApiError| error.code == Code::ContextOverflow) {
        eprintln!("Use /undo or /clear, or start with a larger --context.");
    }
}

struct Input {
    editor: DefaultEditor,
    /// As opposed to piped. Only what is typed goes to the history.
    is_typed: bool,
}

impl Input {
    fn open() -> Result<Self> {
        let (mut editor, is_typed) = (DefaultEditor::new()?, stdin().is_terminal());
        if is_typed {
            // There is none the first time.
            let _ = editor.load_history(&home::chat_history()?);
            eprintln!("Type a message, or /help.");
        }
        Ok(Self { editor, is_typed })
    }

    /// `None` at the end of the input.
    fn next_message(&mut self) -> Result<Option<String>> {
        let text = match self.read_lines() {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => String::new(),
            text => text?,
        };
        if self.is_typed && self.editor.add_history_entry(&text)? {
            let saved = self.editor.append_history(&home::chat_history()?);
            saved.unwrap_or_else(|error| tracing::warn!("cannot save the history: {error}"));
        }
        Ok(Some(text))
    }

    fn read_lines(&mut self) -> rustyline::Result<String> {
        let line = self.editor.readline(if self.is_typed { "> " } else { "" })?;
        let mut text = line.trim_start_matches('\u{feff}').to_owned();
        while text.strip_prefix(FENCE).is_some_and(|rest| !rest.trim_end().ends_with(FENCE)) {
            match self.editor.readline(if self.is_typed { ". " } else { "" }) {
                Err(ReadlineError::Eof) => break,
                line => text = format!("{text}\n{}", line?),
            }
        }
        Ok(text)
    }
}
