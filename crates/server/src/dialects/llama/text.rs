//! Between text and tokens. lm-eval uses vLLM's names on these routes, so both sets are served.

use logitbox_engine::{Context, Token};
use serde_json::{Value, json};

use crate::dialects::call::Call;
use crate::dialects::{input, unsupported};
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::native::token::Ids;
use crate::service::Purpose;

pub(super) fn tokenize(call: &Call) -> Result<Value, ApiError> {
    let (fields, model) = (&call.fields, call.model()?);
    let field = if fields.raw("prompt").is_some() { "prompt" } else { "content" };
    let add_special = fields.any(&["add_special", "add_special_tokens"], false)?;
    let tokens = match fields.raw(field) {
        None => Vec::new(),
        Some(content) if fields.any(&["parse_special"], true)? => {
            input::tokens(field, content, add_special, &model, Purpose::Show)?
        }
        Some(_) => {
            let mut context = Context::text("");
            (context.prefill, context.add_special) = (fields.required(field)?, add_special);
            let tokens = model.engine().tokenize(&context);
            tokens.map_err(|error| ApiError::from(error).renamed("prefill", field))?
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

pub(super) fn detokenize(call: &Call) -> Result<Value, ApiError> {
    let (ids, model) = (Ids(call.fields.get("tokens")?.unwrap_or_default()), call.model()?);
    SHOWN_TOKENS.check(&[ids.len()], "send the tokens in parts")?;
    let text = model.engine().tokenizer().detokenize(&ids.tokens("tokens", model.vocabulary())?)?;
    Ok(json!({"content": text, "prompt": text}))
}

/// The text that `/completion` takes for these messages, so without the BOS that it adds.
pub(super) fn apply_template(call: &Call) -> Result<Value, ApiError> {
    let fields = &call.fields;
    unsupported::refuse(fields)?;
    if fields.get("add_generation_prompt")? == Some(false) {
        return Err(fields.refuse("add_generation_prompt", "false is not supported"));
    }
    let context = input::chat(fields, input::thinking(fields)?, true)?;
    let model = call.model()?;
    let engine = model.engine();
    let (tokens, bos) = (engine.tokenize(&context)?, engine.tokenize(&Context::text(""))?);
    let prompt = engine.tokenizer().detokenize(tokens.strip_prefix(&*bos).unwrap_or(&tokens))?;
    let markup =
        |tokens: &[Token]| tokens.iter().filter(|&&id| model.vocabulary().is_markup(id)).count();
    if markup(&engine.tokenize(&Context::text(&prompt))?) != markup(&tokens) {
        let why = "one spells a control token or a tag, and would become one in a prompt; /v1/tokenize keeps it text";
        return Err(fields.refuse("messages", why));
    }
    Ok(json!({"prompt": prompt}))
}

pub(super) fn tokenizer_info(call: &Call) -> Result<Value, ApiError> {
    if call.model_name()?.is_none() && call.service.listings().count() > 1 {
        // Or lm-eval would score one model on another's token ids.
        let why = "there are several, so name one in the URL, as in /models/NAME/v1/completions";
        return Err(ApiError::invalid("model", why));
    }
    let (_, card) = call.describe()?;
    Ok(json!({
        "bos_token": card.bos_token,
        "eos_token": card.eos_token,
        "pad_token": null,
        "chat_template": card.chat_template(),
    }))
}
