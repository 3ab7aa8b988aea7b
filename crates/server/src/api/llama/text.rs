//! Between text and tokens. lm-eval uses vLLM's names on these routes, so both sets are served.

use std::sync::atomic::Ordering;

use logitbox_chat::{Body, PromptSource};
use logitbox_engine::Token;
use serde_json::{Value, json};

use crate::api::compat::Incoming;
use crate::api::compat::{input, unsupported};
use crate::api::tokens::Ids;
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::service::Purpose;

pub(super) fn tokenize(incoming: &Incoming) -> Result<Value, ApiError> {
    let (fields, model) = (&incoming.fields, incoming.model()?);
    let field = if fields.raw("prompt").is_some() { "prompt" } else { "content" };
    let add_special = fields.any(&["add_special", "add_special_tokens"], false)?;
    let tokens = match fields.raw(field) {
        None => Vec::new(),
        Some(content) if fields.any(&["parse_special"], true)? => {
            input::tokens(field, content, add_special, &model, Purpose::Show)?
        }
        Some(_) => {
            let (body, prefill) = (Body::Text(String::new()), fields.required(field)?);
            model.prompt(PromptSource { body, prefill, add_special }, Purpose::Show, field)?.tokens
        }
    };
    SHOWN_TOKENS.check(&[tokens.len()], "send the text in parts")?;
    if !fields.is_on("with_pieces")? {
        return Ok(json!({"tokens": tokens}));
    }
    let with_piece = |id: Token| {
        let bytes = model.vocabulary().bytes(id);
        json!({"id": id, "piece": str::from_utf8(bytes).map_or_else(|_| json!(bytes), Value::from)})
    };
    Ok(json!({"tokens": Value::from_iter(tokens.into_iter().map(with_piece))}))
}

pub(super) fn detokenize(incoming: &Incoming) -> Result<Value, ApiError> {
    let (ids, model) = (Ids(incoming.fields.get("tokens")?.unwrap_or_default()), incoming.model()?);
    SHOWN_TOKENS.check(&[ids.len()], "send the tokens in parts")?;
    let text = model.text_of(&ids.tokens("tokens", model.vocabulary())?);
    Ok(json!({"content": text, "prompt": text}))
}

/// The text that `/completion` takes for these messages, so without the BOS that it adds.
pub(super) fn apply_template(incoming: &Incoming) -> Result<Value, ApiError> {
    let fields = &incoming.fields;
    unsupported::refuse(fields)?;
    if fields.get("add_generation_prompt")? == Some(false) {
        return Err(fields.refuse("add_generation_prompt", "false is not supported"));
    }
    let conversation = Body::Conversation(input::conversation(fields, true)?);
    let model = incoming.model()?;
    let tokenize = |body| model.prompt(body, Purpose::Show, "messages").map(|prompt| prompt.tokens);
    let (tokens, bos) = (tokenize(conversation)?, model.engine().tokenizer().added_bos());
    let prompt = model.text_of(tokens.strip_prefix(bos.as_slice()).unwrap_or(&tokens));
    let markup = |tokens: &[Token]| tokens.iter().filter(|&&id| model.chat.is_markup(id)).count();
    if markup(&tokenize(Body::Text(prompt.clone()))?) != markup(&tokens) {
        let why = "one spells a control token or a tag, and would become one in a prompt; /v1/tokenize keeps it text";
        return Err(fields.refuse("messages", why));
    }
    Ok(json!({"prompt": prompt}))
}

pub(super) fn tokenizer_info(incoming: &Incoming) -> Result<Value, ApiError> {
    if incoming.model_name()?.is_none() {
        // Or lm-eval would score one model on another's token ids.
        if !incoming.caller.rules.offer.has_lone_model() {
            let why =
                "there are several, so name one in the URL, as in /models/NAME/v1/completions";
            return Err(ApiError::invalid("model", why));
        }
        incoming.caller.service.has_lent_default_tokenizer.store(true, Ordering::Relaxed);
    }
    let (chosen, card) = incoming.describe()?;
    Ok(json!({
        "bos_token": card.bos_token,
        "eos_token": card.eos_token,
        "pad_token": null,
        "chat_template": chosen.listing.template(&card),
    }))
}
